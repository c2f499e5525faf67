"""From beat features to a hierarchy of sections. It takes and returns arrays, and uses neither MSAF nor audio."""
