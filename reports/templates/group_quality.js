"use strict";
const PLOTS = JSON.parse(document.getElementById("plots").textContent);
function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return Array.from(new Float32Array(bytes.buffer), (value) => (Number.isFinite(value) ? value : null));
}
for (const data of Object.values(PLOTS)) {
  for (const metric in data.values) data.values[metric] = unpack(data.values[metric]);
  data.r = data.r.map(unpack);
}
const INK = "#1c2530", SOFT = "#566372", LINE = "#dbe1e8", FLAG = "#c4161c";
const tip = document.getElementById("tip");
// The plots that are on screen. The others hold no pixels, which keeps a large study light.
const drawn = new Map();

function prepare(plot, height) {
  const canvas = plot.firstElementChild, ratio = window.devicePixelRatio;
  canvas.style.height = `${height}px`;
  canvas.width = plot.clientWidth * ratio;
  canvas.height = height * ratio;
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

const shown = (value) => value.toLocaleString("en", {
  maximumSignificantDigits: 5,
  notation: value && Math.abs(value) < 1e-4 ? "scientific" : Math.abs(value) >= 1e4 ? "compact" : "standard",
});
const rowHeight = (data) => Math.max(18, Math.min(44, Math.round(130 / data.sites.length)));
const stripHeight = (data) => rowHeight(data) * data.sites.length + 22;

function ticks(low, high) {
  const least = (high - low) / 5, unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= least);
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step);
}

function quantile(sorted, share) {
  const at = (sorted.length - 1) * share, below = Math.floor(at);
  return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
}

function drawStrips(plot, data, metric) {
  const values = data.values[metric], row = rowHeight(data), bottom = row * data.sites.length;
  const pen = prepare(plot, stripHeight(data));
  const labels = data.sites.map((site) => (site.length > 16 ? `${site.slice(0, 15)}…` : site));
  const left = Math.max(...labels.map((label) => pen.measureText(label).width)) + 10;
  const bySite = data.sites.map(() => []);
  values.forEach((value, scan) => value !== null && bySite[data.site[scan]].push(value));
  const all = Float64Array.from(bySite.flat()).sort();
  const margin = 0.04 * (all.at(-1) - all[0]) || 1e-3 * Math.abs(all[0]);
  const low = all[0] - margin, high = all.at(-1) + margin;
  const x = (value) => left + ((value - low) / (high - low)) * (plot.clientWidth - left - 16);
  // Steps of the golden ratio spread the dots evenly, and alike in every plot.
  const y = (scan) => row * (data.site[scan] + 0.2 + 0.6 * ((scan * 0.618034 + 0.5) % 1));

  pen.textAlign = "center";
  for (const tick of ticks(low, high)) {
    pen.fillStyle = LINE;
    pen.fillRect(Math.round(x(tick)), 0, 1, bottom + 3);
    pen.fillStyle = SOFT;
    pen.fillText(shown(tick), x(tick), bottom + 12);
  }
  const crowded = values.length / data.sites.length > 60;
  pen.globalAlpha = crowded ? 0.4 : 0.8;
  values.forEach((value, scan) => {
    if (value === null) return;
    pen.fillStyle = data.colours[data.site[scan]];
    pen.beginPath();
    pen.arc(x(value), y(scan), crowded ? 1.8 : 3, 0, 2 * Math.PI);
    pen.fill();
  });
  pen.globalAlpha = 1;
  pen.textAlign = "right";
  pen.fillStyle = INK;
  pen.strokeStyle = SOFT;
  bySite.forEach((own, site) => {
    pen.fillText(labels[site], left - 8, row * (site + 0.5));
    if (own.length < 3) return;
    const sorted = Float64Array.from(own).sort(), top = row * (site + 0.12);
    const [first, median, third] = [0.25, 0.5, 0.75].map((share) => x(quantile(sorted, share)));
    pen.strokeRect(first, top, third - first, row * 0.76);
    pen.fillRect(median - 1, top, 2, row * 0.76);
  });
  pen.fillStyle = FLAG;
  for (const scan of data.flagged[metric] ?? []) {
    pen.fill(new Path2D(`M${x(values[scan])} ${y(scan) - 5}l5 5l-5 5l-5-5z`));
  }

  const place = (scan) => (values[scan] === null ? null : [x(values[scan]), y(scan)]);
  function find(px, py) {
    let scan = -1, nearest = 9;
    values.forEach((value, other) => {
      const distance = value === null ? Infinity : Math.hypot(x(value) - px, y(other) - py);
      if (distance < nearest) [scan, nearest] = [other, distance];
    });
    if (scan < 0) return null;
    const text = `${data.names[scan]}\n${data.sites[data.site[scan]]}: ${shown(values[scan])}`;
    return { scan, text, link: data.links[scan] };
  }
  return { place, find };
}

const LABELS = 135;
const cellSize = (plot, data) => Math.min(15, (plot.clientWidth - LABELS - 60) / data.clustered.length);
const matrixHeight = (plot, data) => Math.max(cellSize(plot, data) * data.clustered.length + LABELS, 210);

function colourOf(r) {
  if (r === null) return "#bbb";
  const end = r > 0 ? [178, 24, 43] : [33, 102, 172];
  return `rgb(${end.map((channel) => Math.round(247 + Math.abs(r) * (channel - 247)))})`;
}

function drawMatrix(plot, data) {
  const names = data.clustered, size = cellSize(plot, data), side = size * names.length;
  const pen = prepare(plot, matrixHeight(plot, data));
  data.r.forEach((row, i) => row.forEach((r, j) => {
    pen.fillStyle = colourOf(r);
    pen.fillRect(LABELS + j * size, i * size, size + 0.5, size + 0.5);
  }));
  for (let step = 0; step <= 100; step++) {
    pen.fillStyle = colourOf(1 - step / 50);
    pen.fillRect(LABELS + side + 16, 6 + 2 * step, 12, 2);
  }
  pen.fillStyle = INK;
  ["1", "0", "−1"].forEach((label, i) => pen.fillText(label, LABELS + side + 33, 7 + 100 * i));
  pen.font = `${Math.min(11, size)}px system-ui, sans-serif`;
  pen.textAlign = "right";
  names.forEach((name, i) => pen.fillText(name, LABELS - 4, (i + 0.5) * size));
  pen.rotate(-Math.PI / 2);
  names.forEach((name, i) => pen.fillText(name, -side - 4, LABELS + (i + 0.5) * size));

  function find(px, py) {
    const i = Math.floor(py / size), j = Math.floor((px - LABELS) / size), r = data.r[i]?.[j];
    return r === undefined ? null : { text: `${names[i]} and ${names[j]}\nr = ${r?.toFixed(2) ?? "n/a"}` };
  }
  return { find };
}

function draw(plot) {
  const data = PLOTS[plot.dataset.suffix], metric = plot.dataset.metric;
  drawn.set(plot, metric ? drawStrips(plot, data, metric) : drawMatrix(plot, data));
}

function point(plot, event, found) {
  tip.hidden = !found;
  plot.style.cursor = found?.link ? "pointer" : "";
  if (found) {
    tip.textContent = found.text;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  }
  for (const [other, { place }] of drawn) {
    if (!place) continue;
    const at = found?.link && other.dataset.suffix === plot.dataset.suffix && place(found.scan);
    const ring = other.lastElementChild;
    ring.hidden = !at;
    if (at) [ring.style.left, ring.style.top] = at.map((pixels) => `${pixels}px`);
  }
}

const watcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (isIntersecting) draw(target);
    else if (drawn.delete(target)) target.firstElementChild.width = 0;
  }
}, { rootMargin: "600px" });

const plots = [...document.querySelectorAll(".plot")];
for (const plot of plots) {
  const data = PLOTS[plot.dataset.suffix], canvas = plot.firstElementChild;
  const under = (event) => drawn.get(plot)?.find(event.offsetX, event.offsetY);
  canvas.style.height = `${plot.dataset.metric ? stripHeight(data) : matrixHeight(plot, data)}px`;
  canvas.onmousemove = (event) => point(plot, event, under(event));
  canvas.onmouseleave = (event) => point(plot, event, null);
  canvas.onclick = (event) => {
    const link = under(event)?.link;
    if (link) window.open(link, event.ctrlKey || event.metaKey ? "_blank" : "_self");
  };
  watcher.observe(plot);
}
addEventListener("resize", () => [...drawn.keys()].forEach(draw));
addEventListener("beforeprint", () => plots.filter((plot) => plot.checkVisibility()).forEach(draw));
