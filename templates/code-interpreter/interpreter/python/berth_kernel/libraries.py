"""Changes to libraries, each made when the user's code first imports the library."""

import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from IPython.core.display_functions import display

CJK_FONT = "Noto Sans CJK JP"


def _show_saved_images(module: Any) -> None:
    """As on E2B, an image that is saved under a file name is also a result."""
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: object, fp: object, *arguments: object, **options: object) -> None:
        save(image, fp, *arguments, **options)
        if isinstance(fp, str):
            display(image)

    module.Image.save = save_and_show


def _fall_back_to_cjk(module: Any) -> None:
    """matplotlibrc names the font too, but seaborn's themes and many styles replace its list."""
    find = module.FontManager._find_fonts_by_props

    @functools.wraps(find)
    def find_with_cjk(manager: Any, *arguments: object, **options: object) -> list[object]:
        fonts: list[object] = find(manager, *arguments, **options)
        with suppress(ValueError):
            cjk = manager.findfont(CJK_FONT, fallback_to_default=False)
            return fonts if cjk in fonts else [*fonts, cjk]
        return fonts

    module.FontManager._find_fonts_by_props = find_with_cjk


_CHANGES: dict[str, Callable[[ModuleType], None]] = {
    "PIL.Image": _show_saved_images,
    "matplotlib.font_manager": _fall_back_to_cjk,
}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        with suppress(AttributeError):  # The user may have installed another version.
            _CHANGES[self.name](module)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _CHANGES else None
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
