// The timeline. Its times are nanoseconds since the job began.
function timeline({ rows, tracks, shares, calls, messages, pauses }, texts) {
  const canvas = byId("timeline"), RED = "#c62839", PAUSED = "#e3dcf3", LANE = "#f3f5f8";
  // More arrows than this, to each pixel of width and in a hundred of height, would hide the calls.
  const ARROW_DENSITY = 0.25, SHORTEST_VIEW = 50;
  const label = ([rank, thread]) => thread ? `rank ${rank}, thread ${thread}` : `rank ${rank}`;
  const LEFT = rows.some(row => row[1]) ? 120 : 64;
  const pitch = Math.max(8, Math.min(72, Math.floor(520 / rows.length))), height = pitch * rows.length;
  const bar = pitch > 24 ? Math.round(pitch * 0.5) : pitch - (pitch > 12 ? 4 : 1);
  const top = row => row * pitch + Math.floor((pitch - bar) / 2), middle = row => top(row) + bar / 2;
  const first = data.start * 1000, last = data.end * 1000;
  let start = first, span = last - first, width = 1, arrows = [], queued = false;
  const x = time => LEFT + (time - start) * width / span, timeAt = at => start + (at - LEFT) * span / width;
  const within = at => Math.max(LEFT, Math.min(LEFT + width, at));

  const lanes = rows.map(() => ({ calls: [], pauses: [] }));
  for (const [row, time, length, colour, name, site, communicator, peer, tag, bytes, returned] of calls.kept) {
    lanes[row].calls.push({ time, length, colour, name, site, communicator, peer, tag, bytes, returned });
  }
  for (const [row, time, pausing] of pauses.kept) {
    if (pausing) lanes[row].pauses.push([time, pauses.completeUntil ?? last]);
    else if (lanes[row].pauses.length) lanes[row].pauses.at(-1)[1] = time;
  }
  const flights = messages.kept.map(([from, sent, origin, to, matched, site, tag, bytes, protocol, transport, order, waited, lost], index) =>
    ({ from, sent, origin, to, matched, site, tag, bytes, protocol, transport, order, waited, lost, lot: index * Math.SQRT2 % 1 }));

  function drawAxis() {
    const context = pen(byId("axis"), byId("axis").clientWidth, 20);
    const rough = 130 * span / width, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
    const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [0, "ns"]].find(([scale]) => start + span >= scale);
    const decimals = Math.max(0, Math.ceil(Math.log10((scale || 1) / step)));
    context.fillStyle = FAINT;
    for (let tick = Math.ceil(start / step); x(tick * step) < LEFT + width - 60; tick++) {
      context.fillRect(Math.round(x(tick * step)), 4, 1, 16);
      context.fillText(`${(tick * step / (scale || 1)).toFixed(decimals)} ${unit}`, x(tick * step) + 5, 10);
    }
  }

  // Calls too short to see are summed into each pixel's column, where a colour's height is its share of the time.
  function drawLane(context, row) {
    const y = top(row), columns = new Float32Array(4 * width), wide = [];
    const fill = (from, to, colour) => {
      context.fillStyle = colour;
      context.fillRect(within(x(from)), y, within(x(to)) - within(x(from)), bar);
    };
    fill(first, last, LANE);
    lanes[row].pauses.forEach(([from, to]) => fill(from, to, PAUSED));
    for (const call of lanes[row].calls) {
      const from = x(call.time) - LEFT, to = x(call.time + call.length) - LEFT;
      if (from > width) break;
      if (to < 0) continue;
      if (to - from >= 2 || !call.returned) wide.push(call);
      else for (let at = Math.max(0, Math.floor(from)); at < to; at++) {
        columns[4 * at + call.colour] += Math.min(to, at + 1) - Math.max(from, at);
      }
    }
    const averagedFrom = shares ? x(calls.completeUntil) - LEFT : width;
    for (let at = 0; at < width; at++) {
      const slice = at >= averagedFrom && Math.floor((timeAt(LEFT + at) - first) / (last - first) * shares[row].length / 4);
      // An average that is spread over many pixels is paler, lest it pass for calls.
      context.globalAlpha = slice !== false && span * 8 < last - first ? 0.45 : 1;
      for (let colour = 0, used = 0; colour < 4; colour++) {
        const part = Math.min(1 - used, slice === false ? columns[4 * at + colour] : shares[row][4 * slice + colour] / 100);
        if (!(part > 0)) continue;
        used += part;
        context.fillStyle = COLOURS[colour];
        context.fillRect(LEFT + at, y + bar * (1 - used), 1, bar * part);
      }
    }
    context.globalAlpha = 1;
    for (const call of wide) {
      const from = Math.min(within(x(call.time)), call.returned ? Infinity : LEFT + width - 3);
      const length = within(x(call.time + call.length)) - from;
      context.fillStyle = call.returned ? COLOURS[call.colour] : RED;
      context.fillRect(from, y, length - (length > 4 ? 0.5 : 0), bar);
      context.fillStyle = call.returned ? INK : "white";
      if (bar >= 12 && length > 30 && context.measureText(texts[call.name]).width + 8 < length) {
        context.fillText(texts[call.name], from + 4, middle(row));
      }
    }
    context.fillStyle = FAINT;
    if (row % (pitch < 12 ? 4 : 1) === 0) context.fillText(label(rows[row]), 0, Math.max(6, middle(row)));
  }

  // From the edge of the sender's bar to the nearer edge of the receiver's.
  function ends({ from, to, sent, matched }) {
    const edge = pitch > 24 ? Math.sign(to - from) * (bar / 2 - 3) : 0;
    return [x(sent), middle(from) + edge, x(matched), middle(to) - edge];
  }

  function drawArrows(context) {
    const visible = byId("arrows").checked ? flights.filter(flight => flight.matched >= start && flight.sent <= start + span) : [];
    const room = ARROW_DENSITY * width * Math.min(height, 720) / 100;
    arrows = visible.filter(flight => flight.lot < room / visible.length);
    byId("drawn").textContent = arrows.length < visible.length ?
      `${count(arrows.length)} of the ${count(visible.length)} messages in view are drawn; zoom in for the rest.` : "";
    context.beginPath();
    context.rect(LEFT, 0, width, height);
    context.clip();
    const crowded = arrows.length > room / 2, head = pitch > 12 ? 6 : 4;
    Object.assign(context, { strokeStyle: INK, fillStyle: INK, globalAlpha: crowded ? 0.35 : 0.75, lineWidth: 0.8 });
    for (const [x0, y0, x1, y1] of arrows.map(ends)) {
      const angle = Math.atan2(y1 - y0, x1 - x0);
      context.beginPath();
      context.moveTo(x0, y0);
      context.lineTo(x1, y1);
      context.stroke();
      context.beginPath();
      context.moveTo(x1, y1);
      [-0.4, 0.4].forEach(turn => context.lineTo(x1 - head * Math.cos(angle + turn), y1 - head * Math.sin(angle + turn)));
      context.fill();
    }
  }

  function draw() {
    queued = false;
    canvas.style.height = `${height}px`;
    width = Math.max(1, canvas.clientWidth - LEFT);
    const context = pen(canvas, canvas.clientWidth, height), { scrollTop, clientHeight } = byId("rows");
    rows.forEach((_, row) => top(row + 1) > scrollTop && row * pitch < scrollTop + clientHeight && drawLane(context, row));
    drawArrows(context);
    drawAxis();
  }

  function view(from = start, length = span) {
    span = length;
    start = Math.max(first, Math.min(last - span, from));
    if (!queued) requestAnimationFrame(draw);
    queued = true;
  }

  function zoom(factor, at = LEFT + width / 2) {
    const length = Math.min(last - first, Math.max(SHORTEST_VIEW, last * 1e-12, span * factor));
    view(timeAt(at) - (at - LEFT) / width * length, length);
  }

  function describeFlight(flight) {
    return [
      `${size(flight.bytes)} from ${label(rows[flight.from])} to ${label(rows[flight.to])}, tag ${flight.tag}`,
      `${texts[flight.protocol]} over ${texts[flight.transport]}; ${texts[flight.order]}, by ${nanoseconds(flight.waited)}`,
      flight.origin && `sent from ${texts[flight.origin]}`, flight.site && `received at ${texts[flight.site]}`,
      flight.lost && `${nanoseconds(flight.lost)} lost to the late sender`,
    ];
  }

  function describeCall(call, row) {
    const value = (name, number) => number !== null && (number < 0 ? `any ${name}` : `${name} ${number}`);
    return [
      `${texts[call.name]} on ${label(rows[row])}`,
      call.returned ? nanoseconds(call.length) : `had not returned after ${nanoseconds(call.length)}`,
      call.site && `at ${texts[call.site]}`, call.communicator && `on ${texts[call.communicator]}`,
      [value("peer", call.peer), value("tag", call.tag), call.bytes !== null && size(call.bytes)].filter(Boolean).join(", "),
    ];
  }

  explain(canvas, (px, py) => {
    const row = Math.floor(py / pitch), NEAR = 3;
    if (px < LEFT || !lanes[row]) return rows[row] && [label(rows[row])];
    const distance = ([x0, y0, x1, y1]) => {
      const along = Math.max(0, Math.min(1, ((px - x0) * (x1 - x0) + (py - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2)));
      return Math.hypot(x0 + along * (x1 - x0) - px, y0 + along * (y1 - y0) - py);
    };
    const flight = arrows.find(flight => distance(ends(flight)) < NEAR);
    const callWithin = near => lanes[row].calls.findLast(call => x(call.time) - near <= px && px <= x(call.time + call.length) + near);
    const call = Math.abs(py - middle(row)) <= bar / 2 && (callWithin(0) ?? callWithin(NEAR));
    return flight ? describeFlight(flight) : call && describeCall(call, row);
  });

  canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = event => event.buttons && view(start - event.movementX * span / width);
  canvas.ondblclick = event => zoom(event.shiftKey ? 4 : 0.25, event.offsetX);
  canvas.addEventListener("wheel", event => {
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 100))), event.offsetX);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view(start + event.deltaX * span / width);
    else return;
    event.preventDefault();
  }, { passive: false });
  canvas.onkeydown = event => ({
    "+": () => zoom(0.5), "-": () => zoom(2), ArrowLeft: () => view(start - span / 8), ArrowRight: () => view(start + span / 8),
  })[event.key]?.();
  byId("in").onclick = () => zoom(0.5);
  byId("out").onclick = () => zoom(2);
  byId("all").onclick = () => view(first, last - first);
  byId("arrows").onchange = byId("rows").onscroll = () => view();
  addEventListener("resize", () => view());

  const colours = ["send", "receive or wait", "collective", "other"].map((name, colour) => [name, COLOURS[colour]]);
  if (lanes.some(lane => lane.calls.some(call => !call.returned))) colours.push(["did not return", RED]);
  if (pauses.of) colours.push(["paused", PAUSED]);
  legend(colours);
  const thinned = ({ of, kept, completeUntil }, what, rest) => completeUntil !== null &&
    `Thinned to ${count(kept.length)} of ${count(of)} ${what}: all up to ${nanoseconds(completeUntil)}${rest}.`;
  const cuts = [
    thinned(calls, "calls", ", then the longest, over the average of all"),
    thinned(messages, "messages", ", then those longest waited for"),
    thinned(pauses, "pauses and resumptions", ""),
    tracks > rows.length && `Only the first ${count(rows.length)} of ${count(tracks)} rows are shown.`,
  ].filter(Boolean);
  if (cuts.length) byId("thinned").textContent = `${cuts.join(" ")} The tables and hints count everything.`;
  draw();
}

timeline(data.timeline, data.texts);
