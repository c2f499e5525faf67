"""Writing model-labelled references."""

from pathlib import Path

from msaf_scluster import Level, Structure
from msaf_scluster.formats import jams
from msaf_scluster.formats.annotations import FUNCTION_NAMESPACE, OPEN_NAMESPACE


def write_reference(path: Path, sections: Level, structure: Structure, artist: str) -> None:
    """Write a JAMS file with sections, their functions, and the beats and bars of an analysis.

    Parameters
    ----------
    path : Path
    sections : Level
    structure : Structure
    artist : str
    """
    functions = [function or "no_function" for function in sections.functions]
    observations = {
        OPEN_NAMESPACE: jams.build_segment_observations(sections.times, sections.names),
        FUNCTION_NAMESPACE: jams.build_segment_observations(sections.times, functions),
        "beat": jams.build_beat_observations(structure.beats, structure.beat_positions),
    }
    annotations = [jams.build_annotation(name, data, structure.duration) for name, data in observations.items()]
    path.write_bytes(jams.serialize_document(annotations, structure.duration, artist=artist))
