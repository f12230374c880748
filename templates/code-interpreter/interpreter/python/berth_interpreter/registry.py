"""The contexts, in the order of their making."""

from collections.abc import Iterator

from berth_interpreter.context import Context
from berth_interpreter.errors import Refusal

HOME = "/home/user"
MAX_CONTEXTS = 64  # Besides each language's default one.


class Registry:
    def __init__(self) -> None:
        self._contexts: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}

    def __iter__(self) -> Iterator[Context]:
        return iter(self._contexts.values())

    def default(self, language: str) -> Context:
        if language not in self._defaults:
            self._defaults[language] = self._add(language, HOME)
        return self._defaults[language]

    def create(self, language: str, cwd: str) -> Context:
        if len(self._contexts) - len(self._defaults) >= MAX_CONTEXTS:
            raise Refusal(429, f"a sandbox can have {MAX_CONTEXTS} contexts; remove one first")
        return self._add(language, cwd)

    def find(self, context_id: str) -> Context:
        if context_id not in self._contexts:
            raise Refusal(404, f"there is no context {context_id[:40]!r}")
        return self._contexts[context_id]

    def remove(self, context_id: str) -> None:
        context = self.find(context_id)
        del self._contexts[context_id]
        if self._defaults.get(context.language) is context:
            del self._defaults[context.language]
        context.close()

    def _add(self, language: str, cwd: str) -> Context:
        context = Context(language, cwd)
        self._contexts[context.id] = context
        return context
