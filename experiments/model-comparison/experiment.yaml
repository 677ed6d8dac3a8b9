name: model-comparison
description: Is the larger model worth its price here, and do the same instructions work on both?
budget_usd: 10

factors:
  model: [claude-sonnet-5-6, claude-opus-5-6]
  instructions:
    none: {}
    brief: {user_claude_md: {text: Be brief. Give the answer first. No headings or bold.}}
agent:
  tools: []

prompts:
  - Why does Postgres ignore my index on email when I search by lower(email)?
  - Our retry loop made an outage worse. What did we probably get wrong?
  - When is a UUID a worse primary key than a sequence?
  - A test passes alone and fails in the suite. How do I find the culprit?
  - What does a 502 from nginx tell me that a 504 doesn't?
  - Should a library pin the exact versions of its dependencies?
  - My container is killed with exit code 137 but logs no error. Why?
  - Is it safe to cache a response that has a Set-Cookie header?
  - Why did adding threads make my Python number crunching slower?
  - How do I rename a column that running code still reads?
  - We store times in UTC. Why do weekly meetings still move by an hour?
  - What can go wrong if a webhook handler isn't idempotent?

primary: judge.total
margins: {judge.total: 0.5, words_per_turn: 15}
judge:
  model: claude-haiku-5-5    # neither of the two, since a judge tends to favour its own replies
  axes: []
rubric:
  dimensions:
    correctness: {description: 'Names the real cause or the right choice, with nothing false.', weight: 3}
    usefulness: {description: An engineer could act on it at once., weight: 1}
