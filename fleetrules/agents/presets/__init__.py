"""The agents that run under `runner = direct`. A new one is a module, and a row here."""

from fleetrules.agents.presets import claude, codex, gemini, opencode, pi
from fleetrules.agents.reader import Preset

PRESETS: dict[str, Preset] = {
    preset.name: preset
    for preset in (claude.PRESET, codex.PRESET, pi.PRESET, gemini.PRESET, opencode.PRESET)
}
