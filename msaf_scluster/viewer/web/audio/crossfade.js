/** @file Alignment and crossfading of the two sides of a jump. Positions and lengths are in samples. */

import { readSamples, secondsToSamples } from "#audio/audio-buffer";

export const FADE_LENGTH = secondsToSamples(0.025);
const MAX_SHIFT = secondsToSamples(0.012); // The resolution of beat times.
const CORRELATION_LENGTH = secondsToSamples(0.06);

/** Compute the normalized correlation over all channels of `first` and of `second` from index `shift` on. */
function computeCorrelation(first, second, shift, length) {
  let product = 0;
  let firstEnergy = 1e-12;
  let secondEnergy = 1e-12;
  for (const [channel, firstSamples] of first.entries()) {
    const secondSamples = second[channel];
    for (let index = 0; index < length; index++) {
      product += firstSamples[index] * secondSamples[index + shift];
      firstEnergy += firstSamples[index] ** 2;
      secondEnergy += secondSamples[index + shift] ** 2;
    }
  }
  return product / Math.sqrt(firstEnergy * secondEnergy);
}

/**
 * Find the sample near a jump's target at which the waveform correlates best with the source.
 * @param {number} sourceIndex
 * @param {number} targetIndex
 * @returns {Promise<number>} An index within `MAX_SHIFT` of `targetIndex`.
 */
export async function alignTarget(sourceIndex, targetIndex) {
  const outgoing = await readSamples(sourceIndex, sourceIndex + CORRELATION_LENGTH);
  const incoming = await readSamples(targetIndex - MAX_SHIFT, targetIndex + MAX_SHIFT + CORRELATION_LENGTH);
  let bestShift = MAX_SHIFT;
  let bestCorrelation = 0;
  for (let shift = 0; shift <= 2 * MAX_SHIFT; shift++) {
    const correlation = computeCorrelation(outgoing, incoming, shift, CORRELATION_LENGTH);
    if (correlation > bestCorrelation) {
      bestShift = shift;
      bestCorrelation = correlation;
    }
  }
  return targetIndex - MAX_SHIFT + bestShift;
}

/**
 * Crossfade at constant power from the recording into the start of other samples.
 * @param {number} sourceIndex - Where the outgoing audio continues in the recording.
 * @param {Float32Array[]} incoming - One array for each channel. Modified in place.
 */
export async function applyCrossfade(sourceIndex, incoming) {
  const length = Math.min(FADE_LENGTH, incoming[0].length);
  const outgoing = await readSamples(sourceIndex, sourceIndex + length);
  const correlation = Math.max(computeCorrelation(outgoing, incoming, 0, length), 0);
  for (let index = 0; index < length; index++) {
    const gainIn = Math.sin(((Math.PI / 2) * index) / length) ** 2;
    const gainOut = 1 - gainIn;
    const power = gainIn ** 2 + gainOut ** 2 + 2 * correlation * gainIn * gainOut;
    for (const [channel, samples] of incoming.entries()) {
      samples[index] = (gainIn * samples[index] + gainOut * outgoing[channel][index]) / Math.sqrt(power);
    }
  }
}
