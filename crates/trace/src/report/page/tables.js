// Everything but the timeline. Names are users' text, so they reach the page only through textContent.
"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const INK = "#1c2530", FAINT = "#5b6878", FONT = "11px system-ui, sans-serif";
const COLOURS = ["#3d8fd1", "#eda63a", "#2fa587", "#a3aebb"];

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const count = value => value.toLocaleString("en");
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${count(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)))} ${units[unit]}`;
}
const size = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const nanoseconds = time => scaled(time, 1000, ["ns", "µs", "ms", "s"]);
const microseconds = time => nanoseconds(time * 1000);
const share = time => `${(100 * time / (data.end - data.start) / data.ranks).toFixed(1)}%`;

// Sizes a canvas for the screen's pixels, and clears it.
function pen(canvas, width, height) {
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(context, { font: FONT, textBaseline: "middle" });
}

// Shows the lines that `describe` gives for the point under the pointer.
function explain(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointerleave", () => tip.hidden = true);
  canvas.addEventListener("pointermove", event => {
    const lines = event.buttons ? null : describe(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren();
    lines.filter(Boolean).forEach(line => add(tip, "div", line));
    tip.style.left = tip.style.top = 0;
    const beside = (at, length, room) => `${Math.max(0, at + length + 32 > room ? at - length - 14 : at + 14)}px`;
    const [left, top] = [beside(event.clientX, tip.offsetWidth, innerWidth), beside(event.clientY, tip.offsetHeight, innerHeight)];
    Object.assign(tip.style, { left, top });
  });
}

// A row is its names, a count, a sum and a maximum, and the largest sum comes first.
function table(id, { of, rows }, { names, numbers, cells, colour, first = 8, empty }) {
  const holder = byId(id);
  holder.replaceChildren();
  if (!rows.length) return empty && add(holder, "p", empty);
  const body = add(holder, "table"), heading = add(body, "tr");
  names.forEach(name => add(heading, "th", name));
  numbers.forEach(name => add(heading, "th", name, "number"));
  if (colour) add(heading, "th");
  for (const [key, ...totals] of rows.slice(0, first)) {
    const row = add(body, "tr");
    key.forEach(name => add(row, "td", name || "–", "name"));
    cells(...totals).forEach(cell => add(row, "td", cell, "number"));
    const width = `${100 * totals[1] / rows[0][2]}%`;
    if (colour) Object.assign(add(add(row, "td", "", "bar"), "div").style, { width, background: colour });
  }
  if (rows.length > first) {
    const more = () => table(id, { of, rows }, { names, numbers, cells, colour, first: rows.length });
    add(holder, "button", `Show ${count(rows.length - first)} more`).onclick = more;
  } else if (of > rows.length) {
    add(holder, "p", `The largest ${count(rows.length)} of ${count(of)}.`, "caption");
  }
}

function overview({ summary, hints, notes }) {
  document.title = `${data.file} · Rankwire report`;
  byId("file").textContent = data.file;
  const figures = {
    "ranks": count(data.ranks), "duration": microseconds(data.end - data.start), "calls": count(summary.calls),
    "messages": count(summary.messages), "sent": size(summary.bytes), "time in calls": share(summary.inCalls),
    "lost to late senders": share(summary.lost),
  };
  for (const [name, value] of Object.entries(figures)) {
    const figure = add(byId("figures"), "div");
    add(figure, "dt", name);
    add(figure, "dd", value);
  }
  notes.forEach(note => add(byId("notes"), "p", note, "note"));
  for (const hint of hints) {
    const card = add(byId("hints"), "article", "", hint.fault ? "fault" : "");
    add(card, "h3", hint.title);
    add(card, "code", hint.place);
    add(card, "p", hint.text);
  }
  const cells = (times, sum, most) => [count(times), microseconds(most), microseconds(sum), share(sum)];
  table("late", summary.late, {
    names: ["receive at", "sent from"], numbers: ["messages", "longest", "lost", "of all time"],
    cells, colour: COLOURS[1], empty: "No receive waited for its sender.",
  });
  table("places", summary.places, {
    names: ["call", "at", "communicator"], numbers: ["calls", "longest", "total", "of all time"],
    cells, colour: COLOURS[3], empty: "No call was recorded.",
  });
}

function traffic({ block, traffic, routes }) {
  const canvas = byId("matrix"), cells = Math.ceil(data.ranks / block), MARGIN = 46, PAIRS = 200;
  const last = cell => Math.min(data.ranks, (cell + 1) * block) - 1;
  const name = cell => block > 1 ? `ranks ${cell * block}-${last(cell)}` : `rank ${cell}`;
  const pairs = new Map(traffic.rows.map(row => [row[0].join(), row]));
  const step = () => (canvas.clientWidth - MARGIN - 1) / cells;

  function draw() {
    const [column, format] = byId("measure").value === "bytes" ? [2, size] : [1, count];
    const most = traffic.rows.reduce((most, row) => Math.max(most, row[column]), 0);
    const context = pen(canvas, canvas.clientWidth, canvas.clientWidth), side = step();
    const at = cell => MARGIN + cell * side, gap = side > 12 ? 1 : 0;
    Object.assign(context, { fillStyle: "#f3f5f8", textAlign: "center" }).fillRect(MARGIN, MARGIN, cells * side, cells * side);
    for (const row of traffic.rows) {
      const [from, to] = row[0], depth = Math.sqrt(row[column] / (most || 1));
      context.fillStyle = `hsl(208 65% ${84 - 54 * depth}%)`;
      context.fillRect(at(to), at(from), side - gap, side - gap);
      context.fillStyle = depth > 0.5 ? "white" : INK;
      if (side > 55) context.fillText(format(row[column]), at(to + 0.5), at(from + 0.5));
    }
    context.fillStyle = FAINT;
    for (let cell = 0; cell < cells; cell += 2 ** Math.max(0, Math.ceil(Math.log2(32 / side)))) {
      context.fillText(cell * block, at(cell + 0.5), MARGIN - 10);
      context.fillText(cell * block, MARGIN - 15, at(cell + 0.5));
    }
    context.fillText("to rank", at(cells / 2), 14);
    context.rotate(-Math.PI / 2);
    context.fillText("from rank", -at(cells / 2), 8);
    byId("scale").textContent = !pairs.size ? "No message was recorded." :
      `The darkest cell is ${format(most)}.${block > 1 ? ` A cell is ${block} ranks wide.` : ""}`;
  }

  explain(canvas, (x, y) => {
    const [from, to] = [y, x].map(at => Math.floor((at - MARGIN) / step())), row = pairs.get([from, to].join());
    return row && [`${name(from)} to ${name(to)}`, `${size(row[2])} in ${count(row[1])} messages`];
  });
  const amounts = { numbers: ["messages", "bytes"], cells: (messages, bytes) => [count(messages), size(bytes)], first: 4 };
  const rows = traffic.rows.slice(0, PAIRS).map(([pair, ...totals]) => [pair.map(name), ...totals]);
  table("pairs", { of: traffic.of, rows }, { names: ["from", "to"], ...amounts });
  table("routes", routes, { names: ["transport", "protocol"], ...amounts });
  byId("measure").onchange = draw;
  addEventListener("resize", draw);
  draw();
}

overview(data);
traffic(data.summary);
