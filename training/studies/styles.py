"""The styles of generated pieces."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    """The options from which a piece is drawn.

    Attributes
    ----------
    metres : tuple of int
        Beats per bar.
    tempo : (float, float)
        The range in bpm.
    forms : tuple of str
        One letter for each section. A lower-case letter repeats that section in another key.
    plans : tuple of str
        One letter for each phrase of a section.
    bars : tuple of int
        Phrase lengths.
    textures : tuple of str
        Accompaniment patterns.
    ensembles : tuple of (int, int, int)
        General MIDI programs of the melody, the chords and the bass.
    rubato : float
        Relative deviation of the tempo.
    improvised : float
        Maximum fraction of melody bars that differ in a repeat.
    by_phrase : bool
        Whether the reference is the phrases, as in analyses of classical music and early jazz.
    """

    metres: tuple[int, ...]
    tempo: tuple[float, float]
    forms: tuple[str, ...]
    plans: tuple[str, ...]
    bars: tuple[int, ...]
    textures: tuple[str, ...]
    ensembles: tuple[tuple[int, int, int], ...]
    rubato: float
    improvised: float = 0.1
    by_phrase: bool = True


PIANO = (0, 0, 0)
HARPSICHORD = (6, 6, 6)
STRINGS = (40, 48, 42)
WINDS = (73, 71, 70)
BANDS = ((56, 105, 58), (71, 0, 32), (65, 61, 58), (57, 26, 32))
STRAINS = ("abac", "abac", "abab", "abcd", "aabc", "abcb")

RAG = Style(
    metres=(4,), tempo=(145, 225), forms=("AABBACCDD", "IAABBACCDD", "IAABBCCDD", "IAABBACCB", "IABABCCDD"),
    plans=STRAINS, bars=(4,), textures=("stride",), ensembles=(PIANO, PIANO, *BANDS[:2]), rubato=0.03,
)  # fmt: skip
JAZZ = Style(
    metres=(4,), tempo=(115, 240), forms=("IAABBBBA", "IABABaBB", "IAAAAAAO", "IABBAbbBO", "IAABCCCA"),
    plans=(*STRAINS, "abc", "aaba"), bars=(4, 4, 4, 8), textures=("stride", "block"), ensembles=BANDS, rubato=0.02,
    improvised=0.9,
)  # fmt: skip
DANCE = Style(
    metres=(3,), tempo=(105, 200), forms=("AABB", "AABBCCDDAB", "IAABBAACCA", "AABABA", "IABACABO"),
    plans=(*STRAINS, "ab"), bars=(4, 4, 4, 8), textures=("stride", "block", "broken"),
    ensembles=(PIANO, HARPSICHORD, STRINGS, WINDS), rubato=0.1,
)  # fmt: skip
CLASSICAL = Style(
    metres=(2, 3, 4, 4), tempo=(60, 150), forms=("ABCABCDEAbc", "ABACADAO", "ABCDAE", "AABBCAO", "ABaCDbA"),
    plans=("ab", "aab", "abac", "abc", "aabb"), bars=(2, 3, 4, 4, 4, 4, 5, 6), textures=("broken", "held", "block"),
    ensembles=(PIANO, STRINGS, STRINGS, WINDS, (19, 19, 19)), rubato=0.15, improvised=0.3,
)  # fmt: skip
POP = Style(
    metres=(4, 4, 4, 4, 3), tempo=(75, 160), forms=("IABABCBb", "IAABABBO", "IABCABCDCC", "IAABACABO", "ABABCB"),
    plans=("aa", "ab", "aaab", "abab", "aab", "ab"), bars=(4,), textures=("block", "held", "broken"),
    ensembles=((53, 27, 33), (65, 4, 34), (54, 29, 33), (80, 89, 38), (52, 25, 32)), rubato=0.005, improvised=0.3,
    by_phrase=False,
)  # fmt: skip
STYLES = (RAG, JAZZ, POP, DANCE, CLASSICAL, POP, CLASSICAL)
