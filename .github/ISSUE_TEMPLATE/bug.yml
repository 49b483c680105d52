name: Bug report
description: A wrong number, a crash, or a session that is not read.
body:
  - type: textarea
    id: what
    attributes:
      label: What happened
      description: >-
        The command that you ran, what it printed, and what you expected.
        Do not attach a session: it holds your prompts and files. Name the agent and its version.
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: Output of preamble-bench doctor
      description: >-
        If the trouble is with one model, add `--model` and its name.
        The output leaves out home paths, user and host names, and keys.
      render: text
    validations:
      required: true
