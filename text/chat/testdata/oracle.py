"""Prints, as JSON, what Jinja makes of a template and of messages, with the settings that transformers gives it."""

import json
import sys
from pathlib import Path

from jinja2.sandbox import ImmutableSandboxedEnvironment

folder, messages = Path(sys.argv[1]), json.loads(sys.argv[2])
settings = json.loads((folder / "tokenizer_config.json").read_text())
own = folder / "chat_template.jinja"
source = own.read_text() if own.exists() else settings["chat_template"]
if isinstance(source, list):
    source = next(named["template"] for named in source if named["name"] == "default")
tokens = {name: value["content"] if isinstance(value, dict) else value for name, value in settings.items() if name.endswith("_token")}
template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(source)
turns = [{key.lower(): value for key, value in message.items()} for message in messages]
print(json.dumps(template.render(messages=turns, add_generation_prompt=True, **tokens)))
