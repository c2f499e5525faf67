"""Your settings for MSAF. Edit this file, then run from its directory:

    import msaf
    from config import config

    msaf.process("song.mp3", boundaries_id="laplacian", labels_id="laplacian", config=config)

`msaf-scluster compare --config config.py` reads it too. It is not installed with the package.
"""

import msaf

# The package's defaults, with MSAF's choice of features.
config = msaf.io.get_configuration(
    feature="pcp",  # Or "laplacian", the fastest; or "cqt", "mfcc", "tonnetz", "tempogram".
    annot_beats=False,  # True takes the beats from the track's reference file.
    framesync=False,  # True reports boundaries on frames. It cannot be combined with annot_beats.
    boundaries_id="laplacian",
    labels_id="laplacian",
)

# Remove the "# " before a line to change that setting.

# The method of McFee and Ellis (2014) as published, instead of the refined one.
# config["lap_method"] = "paper"

# A fixed number of section types in a flat result, instead of the automatic choice.
# config["lap_types"] = 4

# The level of a flat result: "parts", "sections", "phrases" or a number from 0.
# config["lap_flat"] = "phrases"

# Labels as indices into msaf_scluster.FUNCTIONS (intro, verse and so on), instead of section types.
# config["lap_labels"] = "functions"

# The most levels that a hierarchical result has.
# config["lap_levels"] = 6

# The tempo in beats per minute, or a (minimum, maximum) range, if the tracker chooses the wrong metrical level.
# config["lap_tempo"] = (110, 140)

# The number of beats in a bar, instead of the automatic choice.
# config["lap_beats_per_bar"] = 3

# For "paper" only: the number of nearest neighbors, the width of the diagonal vote, and the repetition graph's weight.
# config["lap_k"] = 12
# config["lap_vote"] = 9
# config["lap_mu"] = 0.5

# Parameters of the refined method that you fitted on your own repertoire.
# config["lap_model"] = "my_model.npz"
