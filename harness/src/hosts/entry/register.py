"""Registers this plugin's skills and standing instructions with Hermes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def giving(text: str) -> Callable[..., str]:
    return lambda **_: text


def register(ctx: Any) -> None:
    folder = Path(__file__).parent
    for skill in sorted(folder.glob("skills/*/SKILL.md")):
        ctx.register_skill(skill.parent.name, skill)
    for piece in sorted(folder.glob("instructions/*.md")):
        ctx.register_hook("pre_llm_call", giving(piece.read_text(encoding="utf-8")))
