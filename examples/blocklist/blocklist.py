"""A plugin that refuses tool calls whose arguments hold a listed word.

Use it as --plugin 'blocklist.wasm={"words": ["password"]}'.
"""

import json

# componentize-py generates these two modules while it builds.
from componentize_py_types import Err  # type: ignore[import-not-found]
from wit_world.exports import hooks  # type: ignore[import-not-found]

WORDS: list[str] = []


class Hooks:
    """componentize-py finds `mcp-bridge:plugin/hooks` by this name."""

    def configure(self, config: str) -> None:
        words = json.loads(config).get("words")
        if not isinstance(words, list) or not all(isinstance(w, str) for w in words):
            raise Err("`words` must be a list of strings")
        WORDS.extend(words)

    def before_stdin(self, line: str) -> hooks.Verdict:
        try:
            message = json.loads(line)
        except ValueError:
            return hooks.Verdict_Refuse("this line is not JSON")
        if isinstance(message, dict) and message.get("method") == "tools/call":
            arguments = message.get("params", {}).get("arguments")
            for word in WORDS:
                if mentions(arguments, word):
                    return hooks.Verdict_Refuse(f"the arguments mention {word!r}")
        return hooks.Verdict_Pass()

    def after_stdout(self, line: str) -> hooks.Verdict:
        return hooks.Verdict_Pass()

    def after_stderr(self, line: str) -> hooks.Verdict:
        return hooks.Verdict_Pass()


def mentions(value: object, word: str) -> bool:
    """Looks at decoded strings, since a JSON escape could hide the word in the line."""
    if isinstance(value, dict):
        return mentions([*value.keys(), *value.values()], word)
    if isinstance(value, list):
        return any(mentions(item, word) for item in value)
    return isinstance(value, str) and word.casefold() in value.casefold()
