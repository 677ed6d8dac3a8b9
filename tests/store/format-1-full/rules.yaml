agent: {kind: messages, model: claude-sonnet-5}
variants: {mine: {claude_md: {text: "# Length\nBe brief.\n\n# Git\nNever force-push.\n"}}}
prompts: [a, b, c]
primary: words_per_turn
