/** @file The jukebox's random walk over beats. At each beat it continues, or takes a jump that the analysis found. */

import { clamp, song } from "#song";

/**
 * @typedef {object} Circuit - A range of beats in which each can be reached from every other.
 * @property {number} first - Index into `song.edges`.
 * @property {number} last - Index into `song.edges`.
 */

const { edges, jukebox } = song;
const MIN_SECONDS_BETWEEN_JUMPS = 3;
const CONTINUE_WEIGHT = 1; // Weight of not jumping when a jump is due. A jump of the best quality has the weight 1.
const MAX_PLAY_COUNT_EXCESS = 3; // A jump is due, at any rate, if its source was played this much more than its target.
const MAX_WEIGHT_EXPONENT = 20;
const SIMULATED_SECONDS = 3600;

/**
 * Find the first circuit that has not ended by a time.
 * @param {number} time - Seconds.
 * @returns {Circuit|undefined}
 */
export const findNextCircuit = (time) => jukebox.circuits.find(({ last }) => time <= edges[last]);

/**
 * For each beat, the beats that may be played instead of it. `shift` is added to the target's start, in seconds.
 * @type {{target: number, shift: number, quality: number}[][]}
 */
export const jumpsByBeat = edges.map(() => []);
for (const [first, second, shift, quality] of jukebox.jumps) {
  const remainingSeconds = edges[findNextCircuit(edges[second]).last] - edges[second];
  if (remainingSeconds >= MIN_SECONDS_BETWEEN_JUMPS) jumpsByBeat[first].push({ target: second, shift, quality });
  jumpsByBeat[second].push({ target: first, shift: -shift, quality });
}

/** A walk that prefers the beats that it has played least. */
export class RandomWalk {
  /** Approximate seconds between jumps. */
  jumpInterval;
  #random;
  #elapsedSeconds = 0;
  #lastJumpTime = 0;
  #intervalFactor = 0.5; // Multiplies `jumpInterval` for the next jump.
  #playCounts = new Uint32Array(edges.length);
  #lastPlayTimes = new Float64Array(edges.length).fill(-Infinity);

  /**
   * @param {number} jumpInterval - Approximate seconds between jumps.
   * @param {() => number} [random] - Returns uniform numbers from 0 to 1.
   */
  constructor(jumpInterval, random = Math.random) {
    this.jumpInterval = jumpInterval;
    this.#random = random;
  }

  /**
   * Choose the beat to play. After the last circuit, the walk plays to the end and restarts.
   * @param {number} beat - The beat that follows in the recording.
   * @returns {{target: number, shift: number}} The beat to play, and the seconds to add to its start.
   */
  chooseBeat(beat) {
    const jump = this.#chooseJump(beat);
    const target = jump?.target ?? beat % (edges.length - 1);
    if (target !== beat) {
      this.#lastJumpTime = this.#elapsedSeconds;
      this.#intervalFactor = 0.4 + this.#random();
    }
    this.#playCounts[target]++;
    this.#lastPlayTimes[target] = this.#elapsedSeconds;
    this.#elapsedSeconds += edges[target + 1] - edges[target];
    return { target, shift: jump?.shift ?? 0 };
  }

  /** Choose a jump from `beat`, or undefined to continue. At the end of a circuit a jump is mandatory. */
  #chooseJump(beat) {
    if (jumpsByBeat[beat].length === 0) return undefined;
    const isCircuitEnd = beat === findNextCircuit(edges[beat]).last;
    const secondsSinceJump = this.#elapsedSeconds - this.#lastJumpTime;
    if (!isCircuitEnd && secondsSinceJump < MIN_SECONDS_BETWEEN_JUMPS) return undefined;
    const candidates = jumpsByBeat[beat].map((jump) => {
      // Each play of a beat halves its weight.
      const excess = this.#playCounts[beat] - this.#playCounts[jump.target];
      return {
        jump,
        excess,
        weight: jump.quality ** 2 * 2 ** clamp(excess, -MAX_WEIGHT_EXPONENT, MAX_WEIGHT_EXPONENT),
      };
    });
    const allowed = candidates.filter(({ jump }) => !this.#createsShortLoop(jump.target));
    if (isCircuitEnd) return this.#sampleJump(allowed.length > 0 ? allowed : candidates);
    const isDue = secondsSinceJump >= this.#intervalFactor * this.jumpInterval;
    const due = allowed.filter(({ excess }) => isDue || excess >= MAX_PLAY_COUNT_EXCESS);
    return this.#sampleJump([{ weight: CONTINUE_WEIGHT }, ...due]);
  }

  /** Test whether playing from `target` would repeat a beat within `minLoopSeconds`. */
  #createsShortLoop(target) {
    for (let beat = target; edges[beat] - edges[target] < jukebox.minLoopSeconds; beat++) {
      const playTime = this.#elapsedSeconds + edges[beat] - edges[target];
      if (playTime - this.#lastPlayTimes[beat] < jukebox.minLoopSeconds) return true;
    }
    return false;
  }

  /** Draw the `jump` of one candidate, with a probability proportional to its `weight`. */
  #sampleJump(candidates) {
    let remainder = this.#random() * candidates.reduce((sum, { weight }) => sum + weight, 0);
    for (const { jump, weight } of candidates) {
      remainder -= weight;
      if (remainder <= 0) return jump;
    }
    return candidates[0].jump;
  }
}

/**
 * Estimate by simulation the mean time between jumps, which differs from the requested one if there are few jumps.
 * @param {Circuit} circuit
 * @param {number} jumpInterval - Requested seconds between jumps.
 * @returns {number} Seconds.
 */
export function estimateJumpInterval(circuit, jumpInterval) {
  const walk = new RandomWalk(jumpInterval);
  let jumpCount = 0;
  let beat = circuit.first;
  let seconds = 0;
  while (seconds < SIMULATED_SECONDS) {
    const { target } = walk.chooseBeat(beat);
    if (target !== beat) jumpCount++;
    seconds += edges[target + 1] - edges[target];
    beat = target + 1;
  }
  return SIMULATED_SECONDS / Math.max(jumpCount, 1);
}
