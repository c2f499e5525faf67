/** @file The time range that the timeline shows. Native scrolling pans it, by wheel, scroll bar or touch. */

import { getElement, setEnabled } from "#dom";
import { clamp, song } from "#song";
import { state, timeToX, updateState, watchState, xToTime } from "#state";

const MIN_SPAN_SECONDS = Math.min(10, song.duration);
const MIN_SEEK_SECONDS = 2; // A larger change of the playhead's time is a seek or a jump.
const MAX_WHEEL_DELTA = 40;
const scroller = getElement("scroller");
let lastScrollLeft = 0;
let lastPlayheadTime = 0;

/** Show `requestedSpan` seconds from `requestedStart` on, clamped to the recording. */
function setViewport(requestedStart, requestedSpan) {
  const width = scroller.clientWidth || 1;
  const span = clamp(requestedSpan, MIN_SPAN_SECONDS, song.duration);
  const start = clamp(requestedStart, 0, song.duration - span);
  getElement("stage").style.width = `${width}px`;
  getElement("extent").style.width = `${(100 * song.duration) / span}%`;
  scroller.scrollLeft = (start / span) * width;
  lastScrollLeft = scroller.scrollLeft;
  getElement("gutter").style.setProperty("--scrollbar", `${scroller.offsetHeight - scroller.clientHeight}px`);
  updateState({ viewport: { start, span, width } });
}

const resizeViewport = () => setViewport(state.viewport.start, state.viewport.span);
const isTimeVisible = (time) => timeToX(time) >= 0 && timeToX(time) <= state.viewport.width;

/** Magnify by `factor` around a time that keeps its position. By default that is the playhead, if it is visible. */
function zoomViewport(factor, anchorTime = isTimeVisible(state.time) ? state.time : xToTime(state.viewport.width / 2)) {
  const span = clamp(state.viewport.span / factor, MIN_SPAN_SECONDS, song.duration);
  setViewport(anchorTime - (timeToX(anchorTime) / state.viewport.width) * span, span);
}

function handleScroll() {
  // Ignore the events that `setViewport` or a change of width causes.
  if (scroller.scrollLeft === lastScrollLeft || scroller.clientWidth !== state.viewport.width) return;
  lastScrollLeft = scroller.scrollLeft;
  const start = (lastScrollLeft / state.viewport.width) * state.viewport.span;
  updateState({ viewport: { ...state.viewport, start } });
}

function handleWheel(event) {
  if (!event.ctrlKey && !event.metaKey) return; // A trackpad pinch also sets ctrlKey.
  event.preventDefault();
  const factor = Math.exp(-clamp(event.deltaY, -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA) / 100);
  zoomViewport(factor, xToTime(event.clientX - scroller.getBoundingClientRect().left));
}

/** Scroll to the playhead when it leaves the viewport or jumps, but not after the user has scrolled away from it. */
function followPlayhead() {
  const shouldFollow = isTimeVisible(lastPlayheadTime) || Math.abs(state.time - lastPlayheadTime) > MIN_SEEK_SECONDS;
  lastPlayheadTime = state.time;
  if (shouldFollow && !isTimeVisible(state.time) && !state.isDragging) {
    setViewport(state.time - state.viewport.span / 10, state.viewport.span);
  }
}

getElement("zoom-in").addEventListener("click", () => zoomViewport(2));
getElement("zoom-out").addEventListener("click", () => zoomViewport(1 / 2));
getElement("zoom-fit").addEventListener("click", () => setViewport(0, song.duration));
scroller.addEventListener("scroll", handleScroll);
scroller.addEventListener("wheel", handleWheel, { passive: false });
addEventListener("resize", resizeViewport);
new ResizeObserver(() => {
  // The document's scroll bar appears and disappears without a resize event.
  if (scroller.clientWidth !== state.viewport.width) requestAnimationFrame(resizeViewport);
}).observe(scroller);
setViewport(0, song.duration);

watchState(["time"], followPlayhead);
watchState(["viewport"], () => {
  setEnabled("zoom-in", state.viewport.span > MIN_SPAN_SECONDS);
  for (const id of ["zoom-out", "zoom-fit"]) setEnabled(id, state.viewport.span < song.duration);
});
