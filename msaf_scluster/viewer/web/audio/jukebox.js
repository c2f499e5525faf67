/** @file The jukebox's toggle, rate slider and status line. */

import { startPlayback } from "#audio/player";
import { estimateJumpInterval, findNextCircuit, RandomWalk } from "#audio/random-walk";
import { getElement, setSliderValue } from "#dom";
import { findSection, song } from "#song";
import { state, updateState, watchState } from "#state";
import { formatTime } from "#text-formatting";
import { getTypeName } from "#type-names";

const MAX_JUMP_INTERVAL_SECONDS = 60;
const MIN_JUMP_INTERVAL_SECONDS = 4;
const { circuits, reason } = song.jukebox;
const slider = getElement("rate");
let jumpCount = 0;
let estimatedCircuit; // The circuit that the slider's tooltip describes.

const getCurrentCircuit = () => findNextCircuit(state.time) ?? circuits[0];
const describePosition = (time) => `${getTypeName(findSection(state.level, time).type)} ${formatTime(time)}`;

/** Test whether there has been a jump, other than the restart at the end of the recording. */
const hasJumped = () => state.jump !== null && state.jump.from < song.duration;

/** Convert the slider's value, on a logarithmic scale, to seconds between jumps. */
const getJumpInterval = () =>
  MAX_JUMP_INTERVAL_SECONDS * (MIN_JUMP_INTERVAL_SECONDS / MAX_JUMP_INTERVAL_SECONDS) ** slider.valueAsNumber;

function describeStatus() {
  if (circuits.length === 0) return reason;
  if (!state.walk) return "Play forever, jumping between passages that match.";
  if (hasJumped())
    return `Jump ${jumpCount}: ${describePosition(state.jump.from)} → ${describePosition(state.jump.to)}`;
  const circuit = findNextCircuit(state.time);
  if (!circuit) return "No jumps are left ahead, so the recording will play to the end and restart.";
  const start = song.edges[circuit.first];
  if (state.time < start) return `Playing on to ${formatTime(start)}, where the jumps begin.`;
  return `Jumping between ${formatTime(start)} and ${formatTime(song.edges[circuit.last])}.`;
}

/** Apply the slider's value to the walk, and show the resulting rate in its tooltip. */
function updateRate() {
  setSliderValue(slider, slider.valueAsNumber);
  if (state.walk) state.walk.jumpInterval = getJumpInterval();
  estimatedCircuit = getCurrentCircuit();
  if (!estimatedCircuit) return;
  const seconds = estimateJumpInterval(estimatedCircuit, getJumpInterval());
  slider.title = `In this song, a jump about every ${Math.round(seconds)} seconds`;
  slider.setAttribute("aria-valuetext", slider.title);
}

getElement("jukebox").disabled = circuits.length === 0;
getElement("jukebox").addEventListener("click", () => {
  const walk = state.walk ? null : new RandomWalk(getJumpInterval());
  updateState({ walk, loop: null, jump: null, selectedType: null });
  if (walk) startPlayback();
});
slider.parentElement.hidden = circuits.length === 0;
slider.addEventListener("input", updateRate);
updateRate();

watchState(["time"], () => {
  if (getCurrentCircuit() !== estimatedCircuit) updateRate();
});
watchState(["jump"], () => {
  jumpCount = hasJumped() ? jumpCount + 1 : 0;
});
watchState(["walk", "jump", "time", "level", "names"], () => {
  const status = describeStatus();
  getElement("jukebox").setAttribute("aria-pressed", state.walk !== null);
  if (getElement("jukebox-status").textContent !== status) getElement("jukebox-status").textContent = status;
});
