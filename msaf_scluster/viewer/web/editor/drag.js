/** @file Editing on the current band by mouse, pen or touch: drag a boundary, choose a section, or split one. */

import { seekTo } from "#audio/player";
import { getElement, isRepeatedClick } from "#dom";
import { moveBoundary, splitSection } from "#editor/controls";
import { refreshLevels } from "#editor/history";
import { SNAP_GRIDS, snapTime } from "#editor/snapping";
import { findSection } from "#song";
import { state, timeToX, updateState, watchState, xToTime } from "#state";

const HIT_RADII = { mouse: 8, pen: 12, touch: 22 }; // Pixels on each side of a boundary.
const DRAG_THRESHOLD = 4; // Pixels. A smaller movement is a click.
const layer = getElement("drag-layer");

/**
 * The pointer that is down. `boundary` has the `time` of the boundary under it, if any, and the `rangeStart` and
 * `rangeEnd` of its neighbors. `newTime` is where the boundary has been dragged to.
 * @type {{startX: number, boundary?: object, newTime?: number}|undefined}
 */
let gesture;
let isFirstClickOnLayer = false;

const getPointerX = ({ clientX }) => clientX - layer.getBoundingClientRect().left;

/** Find the inner boundary within the hit radius of a pointer event, if any. */
function findPointedBoundary(event) {
  const x = getPointerX(event);
  const { sections, times } = state.level;
  const section = findSection(state.level, xToTime(x));
  const isStartNearer = x - timeToX(section.start) < timeToX(section.end) - x;
  const index = sections.indexOf(section) + (isStartNearer ? 0 : 1);
  const isHit = Math.abs(timeToX(times[index]) - x) <= (HIT_RADII[event.pointerType] ?? HIT_RADII.mouse);
  if (!isHit || index === 0 || index === sections.length) return undefined;
  return { time: times[index], rangeStart: times[index - 1], rangeEnd: times[index + 1] };
}

/**
 * End a drag without moving the boundary.
 * @returns {boolean} Whether a boundary was being dragged.
 */
export function cancelDrag() {
  const wasDragging = state.isDragging;
  if (wasDragging) updateState({ isDragging: false, cursor: gesture.boundary.time });
  gesture = undefined;
  refreshLevels();
  return wasDragging;
}

layer.addEventListener("pointerdown", (event) => {
  if (!event.isPrimary || event.button !== 0) return;
  gesture = { startX: getPointerX(event), boundary: findPointedBoundary(event) };
  layer.setPointerCapture(event.pointerId);
});

layer.addEventListener("pointermove", (event) => {
  if (!gesture) layer.style.cursor = findPointedBoundary(event) ? "col-resize" : "pointer";
  if (!gesture?.boundary || !event.isPrimary) return;
  const x = getPointerX(event);
  if (!state.isDragging && Math.abs(x - gesture.startX) < DRAG_THRESHOLD) return;
  const { time, rangeStart, rangeEnd } = gesture.boundary;
  const grid = SNAP_GRIDS[event.altKey ? "freely" : state.snap];
  const newTime = snapTime(grid, time + xToTime(x) - xToTime(gesture.startX), rangeStart, rangeEnd) ?? time;
  if (newTime === gesture.newTime) return;
  gesture.newTime = newTime;
  refreshLevels({ kind: "move", level: state.level.index, time, to: newTime });
  updateState({ isDragging: true, cursor: newTime });
});

layer.addEventListener("pointerup", (event) => {
  if (!gesture || !event.isPrimary) return;
  const { startX, boundary, newTime } = gesture;
  if (newTime === undefined) {
    // The hit radius of a finger covers most of a short section, so only a mouse click selects a boundary.
    seekTo(event.pointerType === "mouse" && boundary ? boundary.time : xToTime(startX));
  } else if (newTime !== boundary.time) {
    moveBoundary(boundary.time, newTime);
  }
  gesture = undefined;
  updateState({ isDragging: false });
  refreshLevels();
});

layer.addEventListener("pointercancel", cancelDrag);

// A click on another band moves the layer under the pointer. The second click of that double click must not split.
addEventListener("click", (event) => {
  if (!isRepeatedClick(event)) isFirstClickOnLayer = event.target === layer;
});
layer.addEventListener("dblclick", (event) => {
  if (isFirstClickOnLayer) splitSection(xToTime(getPointerX(event)));
});

watchState(["isEditing"], () => {
  layer.hidden = !state.isEditing;
});
