/** @file Playing, pausing and seeking, along the route that the state selects. All times are in seconds. */

import { createLoopRoute, createWalkRoute, linearRoute } from "#audio/routes";
import { Scheduler } from "#audio/scheduler";
import { getElement } from "#dom";
import { clamp, containsTime, song } from "#song";
import { state, updateState, watchState } from "#state";

const LOOKAHEAD_SECONDS = 2; // Timers in a background tab may fire only once a second.
const POLL_INTERVAL_MILLISECONDS = 50;
// In Firefox with PulseAudio, reading `outputLatency` during playback can deadlock the tab with its audio callback.
const IS_OUTPUT_LATENCY_SAFE = !navigator.userAgent.includes("Gecko/");

let context;
let scheduler; // Undefined while paused.
let pausedTime = 0;
let stopTime = Infinity;

function createRoute() {
  if (state.loop) return createLoopRoute(state.loop);
  return state.walk ? createWalkRoute(state.walk) : linearRoute;
}

function getAudibleStatus() {
  const latency = IS_OUTPUT_LATENCY_SAFE ? context.outputLatency || 0 : 0;
  return scheduler.getStatus(context.currentTime - latency);
}

/**
 * Get the audible position in the recording, which is more recent than `state.time`.
 * @returns {number}
 */
export const getPosition = () => (scheduler ? Math.min(getAudibleStatus().time, song.duration) : pausedTime);

/** Play from `time`, and keep scheduling until the scheduler is replaced or discarded. */
async function runPlayback(time) {
  context ??= new AudioContext({ sampleRate: song.audio.sampleRate });
  if (navigator.audioSession) navigator.audioSession.type = "playback"; // Otherwise an iPhone's silent switch mutes it.
  context.resume();
  scheduler?.stop();
  const ownScheduler = new Scheduler(context, time, createRoute());
  scheduler = ownScheduler;
  updateState({ isPlaying: true, time });
  while (scheduler === ownScheduler) {
    await ownScheduler.scheduleUntil(context.currentTime + LOOKAHEAD_SECONDS);
    if (scheduler !== ownScheduler) return;
    const { jump, isFinished } = getAudibleStatus();
    updateState({ time: getPosition(), jump: state.walk && jump?.isAligned ? jump : state.jump });
    if (isFinished || state.time >= stopTime) pausePlayback();
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MILLISECONDS));
  }
}

function reportPlaybackError(error) {
  pausePlayback();
  getElement("problem").textContent = `This browser cannot play the audio: ${error.message}`;
  getElement("problem").hidden = false;
}

/** Play from the current position, or from the start if that is the end. */
export function startPlayback() {
  if (scheduler) return;
  const time = pausedTime < song.duration ? pausedTime : (state.loop?.start ?? 0);
  runPlayback(time).catch(reportPlaybackError);
}

/** Pause at the audible position. */
export function pausePlayback() {
  pausedTime = getPosition();
  scheduler?.stop();
  scheduler = undefined;
  stopTime = Infinity;
  updateState({ isPlaying: false, time: pausedTime });
}

/**
 * Move the playhead and the editor's cursor. A position outside the loop ends the loop. The jukebox stays on.
 * @param {number} requestedTime - Clamped to the recording.
 */
export function seekTo(requestedTime) {
  const time = clamp(requestedTime, 0, song.duration);
  if (time === song.duration && !state.walk) pausePlayback();
  pausedTime = time;
  stopTime = Infinity;
  if (state.loop && !containsTime(state.loop, time)) updateState({ loop: null });
  if (scheduler) runPlayback(time).catch(reportPlaybackError);
  updateState({ time, cursor: time, jump: null });
}

/**
 * Seek to the start of a section. An active loop moves to that section.
 * @param {import("#levels").Section} section
 */
export function seekToSection(section) {
  const wasLooping = state.loop !== null;
  seekTo(section.start);
  if (wasLooping) updateState({ loop: section });
}

/**
 * Play a section, and highlight its repeats for as long as one of them plays.
 * @param {import("#levels").Section} section
 */
export function playSection(section) {
  seekToSection(section);
  updateState({ selectedType: section.type });
  startPlayback();
}

/**
 * Play an interval, and pause at its end.
 * @param {number} start
 * @param {number} end
 */
export function playExcerpt(start, end) {
  updateState({ loop: null, walk: null, selectedType: null });
  seekTo(start);
  stopTime = end;
  startPlayback();
}

watchState(["time"], () => {
  const isInSelection = state.selectedType?.sections.some((section) => containsTime(section, state.time));
  if (!isInSelection) updateState({ selectedType: null });
});
watchState(["loop", "walk"], () => {
  stopTime = Infinity;
  scheduler?.setRoute(createRoute());
});
