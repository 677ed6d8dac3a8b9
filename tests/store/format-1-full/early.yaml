agent: {kind: messages, model: claude-sonnet-5}
variants: {plain: {}, brief: {claude_md: {text: Be brief.}}}
prompts: [a, b, c, d, e, f, g, h, i, j, k, l]
primary: words_per_turn
stopping: sequential
