/** @file Gapless playback: blocks of the recording, scheduled end to end on the audio clock. */

import { readSamples, secondsToSamples } from "#audio/audio-buffer";
import { alignTarget, applyCrossfade, FADE_LENGTH } from "#audio/crossfade";
import { clamp, song } from "#song";

/**
 * @typedef {object} Block
 * @property {number} startIndex - First sample of the recording.
 * @property {number} stopIndex - One past the last sample.
 * @property {number} clockIndex - The sample of the audio clock at which the block starts.
 * @property {number} startTime - Nominal start in the recording, in seconds. The samples start one crossfade earlier.
 * @property {number} endTime - Nominal end, in seconds.
 * @property {number} routeTime - The time at which the route is called next.
 * @property {?{from: number, to: number, isAligned?: boolean}} jump - The jump that leads to the block, in seconds.
 * @property {AudioBufferSourceNode} source
 */

const { sampleRate } = song.audio;
const RAMP_SECONDS = 0.012; // Fade at the start and the stop, which prevents a click.
const LATENCY_SECONDS = 0.04; // Lead time that the audio thread needs.
const BLOCK_SECONDS = 0.25; // A new route takes effect at the end of a block.

/** One uninterrupted run of playback. Seeking or pausing discards it. */
export class Scheduler {
  #context;
  #gainNode;
  #initialBlock; // Precedes the first real block.
  #blocks = [];
  #route;
  #routeVersion = 0;
  #hasEnded = false;

  /**
   * @param {BaseAudioContext} context
   * @param {number} time - Start position in seconds.
   * @param {import("#audio/routes").Route} route
   */
  constructor(context, time, route) {
    this.#context = context;
    this.#gainNode = new GainNode(context, { gain: 0 });
    this.#gainNode.connect(context.destination);
    this.#initialBlock = { stopIndex: secondsToSamples(time), endTime: time, routeTime: time };
    this.#route = route;
  }

  /**
   * Schedule blocks up to a time. Calls must not overlap.
   * @param {number} clockTime - Seconds on the audio clock.
   */
  async scheduleUntil(clockTime) {
    while (!this.#hasEnded && (this.#blocks.length === 0 || this.#getClockEndTime() < clockTime)) {
      const routeVersion = this.#routeVersion;
      const block = await this.#buildNextBlock(this.#getLastBlock());
      if (routeVersion !== this.#routeVersion) continue;
      if (block) this.#scheduleBlock(block);
      else this.#hasEnded = true;
    }
  }

  /**
   * Change the route, from the first block that can still be cancelled.
   * @param {import("#audio/routes").Route} route
   */
  setRoute(route) {
    const deadline = this.#context.currentTime + 3 * LATENCY_SECONDS;
    while (this.#blocks.length > 1 && this.#blocks.at(-1).clockIndex / sampleRate > deadline) {
      this.#blocks.pop().source.stop();
    }
    const lastBlock = this.#getLastBlock();
    lastBlock.routeTime = lastBlock.endTime;
    this.#route = route;
    this.#routeVersion++;
    this.#hasEnded = false;
  }

  /**
   * Get what is audible at a time, and discard earlier blocks.
   * @param {number} clockTime - Seconds on the audio clock. It must not decrease between calls.
   * @returns {{time: number, jump?: object, isFinished: boolean}} `time` is the position in the recording.
   */
  getStatus(clockTime) {
    const clockIndex = clockTime * sampleRate;
    while (this.#blocks[1]?.clockIndex <= clockIndex) this.#blocks.shift();
    const block = this.#blocks[0];
    if (!block) return { time: this.#initialBlock.endTime, isFinished: this.#hasEnded };
    const index = clamp(block.startIndex + clockIndex - block.clockIndex, block.startIndex, block.stopIndex);
    return {
      time: Math.max(index / sampleRate, block.startTime),
      jump: block.jump,
      isFinished: this.#hasEnded && clockTime > this.#getClockEndTime(),
    };
  }

  /** Fade out and cancel all blocks. */
  stop() {
    const fadeTime = this.#context.currentTime + RAMP_SECONDS;
    this.#gainNode.gain.setTargetAtTime(0, fadeTime, RAMP_SECONDS / 3);
    for (const { source } of this.#blocks) source.stop(fadeTime + 4 * RAMP_SECONDS);
    this.#routeVersion++;
    this.#hasEnded = true;
  }

  #getLastBlock() {
    return this.#blocks.at(-1) ?? this.#initialBlock;
  }

  /** Get the time on the audio clock, in seconds, at which the last block ends. */
  #getClockEndTime() {
    const { clockIndex, startIndex, stopIndex } = this.#blocks.at(-1);
    return (clockIndex + stopIndex - startIndex) / sampleRate;
  }

  /** Build the block that follows `previous`, with its `channels` of samples. Returns null at the end of the route. */
  async #buildNextBlock(previous) {
    const time = previous.endTime;
    const interval = time < previous.routeTime ? { start: time, end: previous.routeTime } : this.#route(time);
    if (!interval) return null;
    const { start, end, isAligned } = interval;
    const jump = start === time ? null : { from: time, to: start, isAligned };
    // Blocks end one crossfade early, so that a jump is complete at the onset of the next beat.
    let startIndex = jump ? secondsToSamples(start) - FADE_LENGTH : previous.stopIndex;
    if (jump && !isAligned) startIndex = await alignTarget(previous.stopIndex, startIndex);
    const endTime = end - start > 2 * BLOCK_SECONDS ? start + BLOCK_SECONDS : end;
    const stopIndex = Math.max(secondsToSamples(endTime) - FADE_LENGTH, startIndex + FADE_LENGTH);
    const channels = await readSamples(startIndex, stopIndex);
    if (jump) await applyCrossfade(previous.stopIndex, channels);
    return { startIndex, stopIndex, startTime: start, endTime, routeTime: end, jump, channels };
  }

  /** Start a block at the end of the last one. After an underrun, start it as soon as possible, with a fade. */
  #scheduleBlock({ channels, ...block }) {
    const buffer = new AudioBuffer({ length: channels[0].length, numberOfChannels: channels.length, sampleRate });
    for (const [channel, samples] of channels.entries()) buffer.copyToChannel(samples, channel);
    const now = this.#context.currentTime;
    const isContiguous = this.#blocks.length > 0 && this.#getClockEndTime() >= now;
    const clockIndex = secondsToSamples(isContiguous ? this.#getClockEndTime() : now + LATENCY_SECONDS);
    const clockTime = clockIndex / sampleRate;
    if (!isContiguous)
      this.#gainNode.gain.setValueAtTime(0, clockTime).linearRampToValueAtTime(1, clockTime + RAMP_SECONDS);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#gainNode);
    source.start(clockTime);
    this.#blocks.push({ ...block, clockIndex, source });
  }
}
