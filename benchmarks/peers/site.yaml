assistants:
  - name: team
    prompt: Answer as our team's assistant.
    tools: ["source:all"]
    groups: [all]
rules:
  - name: own-repository
    tools: ["source:all"]
    arguments: {repo: {enum: [billing]}}
