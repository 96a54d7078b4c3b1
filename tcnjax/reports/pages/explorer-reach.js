// What a stack can see. A lag counts steps back from the last, and a mask has a flag for each lag.
"use strict";

// Far below the library's limit, and small enough to look at every lag while a slider moves.
const MAX_DILATION = 2 ** 15;
const MAX_BLOCKS = 16;

function mostBlocks(base) {
  let blocks = MAX_BLOCKS;
  while (base ** (blocks - 1) > MAX_DILATION) blocks--;
  return blocks;
}

// The lags that one convolution reads to give those in `mask`, as far as `limit` lags back.
function readBy(mask, kernel, dilation, limit = Infinity) {
  const span = (kernel - 1) * dilation;
  const read = new Uint8Array(Math.min(mask.length + span, limit));
  for (let lag = 0; lag < mask.length; lag++) {
    if (!mask[lag]) continue;
    const oldest = Math.min(lag + span, read.length - 1);
    for (let tap = lag; tap <= oldest; tap += dilation) read[tap] = 1;
  }
  return read;
}

function lagsWhere(mask, flag) {
  const lags = [];
  for (let lag = 0; lag < mask.length; lag++) if (mask[lag] === flag) lags.push(lag);
  return lags;
}

// The stretches `[from, to)` of flagged lags, joined across gaps of up to `gap` lags.
function stretches(mask, gap) {
  const found = [];
  for (let lag = 0, last; lag < mask.length; lag++) {
    if (!mask[lag]) continue;
    if (last && lag - last.to <= gap) last.to = lag + 1;
    else found.push((last = { from: lag, to: lag + 1 }));
  }
  return found;
}

function total(mask) {
  let sum = 0;
  for (let lag = 0; lag < mask.length; lag++) sum += mask[lag];
  return sum;
}

// A residual or skip connection reads only lag 0, as every convolution does, so it adds nothing.
function reachOf({ kernel, blocks, base, convolutions, length }) {
  const dilations = Array.from({ length: blocks }, (_, block) => base ** block);
  const layers = dilations.flatMap((dilation) => Array(convolutions).fill(dilation));

  // Lags add up in any order, and taking the small dilations first keeps the masks short.
  const whole = layers.reduce((mask, dilation) => readBy(mask, kernel, dilation), Uint8Array.of(1));
  const holes = lagsWhere(whole, 0);

  // The steps of the sequence that the last output needs, in each row from the input up.
  const cone = [Uint8Array.of(1)];
  for (const dilation of [...layers].reverse()) {
    cone.unshift(readBy(cone[0], kernel, dilation, length));
  }

  return {
    dilations,
    layers,
    cone,
    holes,
    field: whole.length,
    stepsInHoles: holes.filter((lag) => lag < length).map((lag) => length - 1 - lag).reverse(),
    stepsBeyond: Math.max(length - whole.length, 0),
  };
}

function modelLine({ kernel, blocks, base, convolutions }) {
  const model = convolutions === 2 ? `TCN(channels=(32,) * ${blocks}` : `WaveNet(layers=${blocks}`;
  return `tcnjax.${model}, kernel_size=${kernel}, dilation_base=${base})`;
}
