/** @file The playback controls. */

import { getPosition, pausePlayback, playSection, seekTo, seekToSection, startPlayback } from "#audio/player";
import { getElement, setEnabled, setSliderValue } from "#dom";
import { findSection, song } from "#song";
import { state, updateState, watchState } from "#state";
import { formatTime } from "#text-formatting";

const RESTART_THRESHOLD_SECONDS = 2; // Later in a section, "previous" restarts it.
const slider = getElement("seek");

/** Get the band that the controls act on: the reference while one of its types is selected or looped. */
function getActiveBand() {
  const band = (state.loop?.type ?? state.selectedType)?.band;
  return band && band === state.reference ? band : state.level;
}

const getCurrentSection = () => findSection(getActiveBand(), getPosition());

function visitSection(section) {
  seekToSection(section);
  if (state.isPlaying || section.type.band === state.reference) updateState({ selectedType: section.type });
}

/** Seek to the next section (`direction` 1) or the previous one (-1), and skip a reference's gaps. */
function visitAdjacentSection(direction) {
  const { sections } = getActiveBand();
  let index = sections.indexOf(getCurrentSection()) + direction;
  while (sections[index]?.type.isGap) index += direction;
  if (sections[index]) visitSection(sections[index]);
  else if (direction < 0) visitSection(getCurrentSection());
}

getElement("play").addEventListener("click", () => (state.isPlaying ? pausePlayback() : startPlayback()));
getElement("previous").addEventListener("click", () => {
  const section = getCurrentSection();
  if (getPosition() - section.start > RESTART_THRESHOLD_SECONDS) visitSection(section);
  else visitAdjacentSection(-1);
});
getElement("next").addEventListener("click", () => visitAdjacentSection(1));
getElement("repeat").addEventListener("click", () => {
  const section = getCurrentSection();
  const repeats = section.type.sections;
  if (repeats.length > 1) playSection(repeats[(repeats.indexOf(section) + 1) % repeats.length]);
});
getElement("loop").addEventListener("click", () => {
  updateState({ loop: state.loop ? null : getCurrentSection(), walk: null });
});
slider.max = song.duration;
slider.addEventListener("input", () => seekTo(slider.valueAsNumber));
getElement("length").textContent = formatTime(song.duration);

watchState(["isPlaying"], () => getElement("play").setAttribute("aria-label", state.isPlaying ? "Pause" : "Play"));
watchState(["loop"], () => getElement("loop").setAttribute("aria-pressed", state.loop !== null));
watchState(["time", "level", "selectedType"], () => {
  getElement("clock").textContent = formatTime(state.time);
  setSliderValue(slider, state.time);
  slider.setAttribute("aria-valuetext", formatTime(state.time));
  setEnabled("repeat", getCurrentSection().type.sections.length > 1);
});
