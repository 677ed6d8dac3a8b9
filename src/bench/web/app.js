// Every page works without this. It adds live updates, keys, and a warning before edits are lost.
// What it puts in a page is HTML that the server has already escaped.

const live = document.querySelector("[data-events]");
if (live) {
  const shown = {};
  let events, lastEventAt;
  const show = ({ data }) => {
    lastEventAt = Date.now();
    for (const [id, html] of Object.entries(JSON.parse(data))) {
      if (shown[id] === html) continue;
      shown[id] = html;
      const part = document.getElementById(id);
      const open = [...part.querySelectorAll("details")].map((details) => details.open);
      const scrolled = part.querySelector(".scroll")?.scrollLeft;
      part.innerHTML = html;
      part.querySelectorAll("details").forEach((details, index) => (details.open = open[index] ?? details.open));
      part.querySelector(".scroll")?.scrollTo(scrolled ?? 0, 0);
    }
  };
  const listen = () => {
    events?.close();
    lastEventAt = Date.now();
    if (document.hidden) return;
    events = new EventSource(live.dataset.events);
    events.onmessage = show;
  };
  listen();
  document.addEventListener("visibilitychange", listen);
  setInterval(() => (document.getElementById("offline").hidden = Date.now() - lastEventAt < 4000), 500);
}

(async () => {
  for (const part of document.querySelectorAll("[data-fetch]")) {
    const reply = await fetch(part.dataset.fetch);
    if (reply.ok) part.innerHTML = await reply.text();
    else part.textContent = "No verdict. The report says why.";
  }
})();

let isEdited = Boolean(document.querySelector("[data-unsaved]"));
let isLeaving = false;

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.altKey || isLeaving) return;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (!hasModifier && event.target.matches("input, textarea, select")) return;
  const key = (hasModifier ? "ctrl+" : "") + event.key.toLowerCase();
  const control = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  if (control) {
    event.preventDefault();
    control.click();
  }
});

document.querySelector("#editor")?.addEventListener("input", () => {
  isEdited = true;
  document.querySelectorAll("[data-needs-saved]").forEach((button) => (button.disabled = true));
});
addEventListener("beforeunload", (event) => isEdited && !isLeaving && event.preventDefault());

// A second click would start a second batch, or rank a pair unseen.
document.addEventListener("submit", (event) => {
  if (isLeaving) event.preventDefault();
  isLeaving = true;
  event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  isLeaving = false;
  document.querySelector("[aria-busy]")?.removeAttribute("aria-busy");
});

const wrong = document.querySelector("textarea[data-line]");
if (wrong) {
  const lines = wrong.value.split("\n");
  const start = lines.slice(0, +wrong.dataset.line).reduce((sum, line) => sum + line.length + 1, 0);
  wrong.focus();
  wrong.setSelectionRange(start, start + (lines[+wrong.dataset.line] ?? "").length);
}
