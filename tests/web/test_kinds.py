import html
import re
import shutil
from pathlib import Path

from support import MESSAGES, experiment, write

import bench
from bench.store.results import all_batches


def statuses(server):
    """Follows links from the home page, to one page of each kind for each batch."""
    found, waiting = {}, [server.url]
    while waiting:
        if (page := (address := waiting.pop()).partition("?")[0].removeprefix(server.url)) not in found:
            found[page], body = server.fetch(address)
            waiting += [server.origin + html.unescape(one) for one in re.findall(r'(?:href|fetch)="(/[^"]+)', body)]
    return found


def test_every_kind_of_batch_opens_beside_the_others(api, serve):
    write({"lone.yaml": "prompt: Hello\nexpected_behavior: [Greets]"})
    shutil.copytree(Path(__file__).parents[1] / "store/format-1-full/results", "results")
    bench.check(["lone.yaml"])
    Path("moved").mkdir()
    bench.run(Path(experiment(agent=MESSAGES)).rename("moved/experiment.yaml"))
    shutil.rmtree("moved")
    write({"moved": "A file, where the experiment's folder was."})

    found = statuses(serve())

    refused = sorted(re.sub(r"-.*/", "/", page) for page, status in found.items() if status != 200)
    assert refused == [f"batches/{name}/rank" for name in ("check", "rules", "trial")]  # these have no pairs
    tabs = ("", "/runs", "/run", "/prompt", "/report")
    assert {f"batches/{one.id}{tab}" for one in all_batches() for tab in tabs} <= found.keys()
