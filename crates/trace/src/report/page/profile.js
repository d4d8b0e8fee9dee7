// A profile's page. Its times are microseconds.
const sizeClass = least => least <= 1 ? size(least) : `${size(least)} to under ${size(2 * least)}`;

function placeDetails(cell, place) {
  const holder = add(cell, "div");
  const costs = [
    numberColumn("calls", ([, cost]) => cost.calls ? count(cost.calls) : "–"), numberColumn("total", ([, cost]) => timeOrDash(cost.time)),
  ];
  const lost = part => place.cost[part] ? [numberColumn(part, ([, cost]) => timeOrDash(cost[part]))] : [];
  if (place.callers.rows.some(([callers]) => callers)) {
    table(add(holder, "div", "", "wide"), place.callers, [nameColumn("callers", row => row[0]), ...costs, ...lost("late"), ...lost("imbalance")]);
  }
  table(add(holder, "div"), place.sizes, [wordColumn("size", row => sizeClass(row[0])), ...costs, ...lost("imbalance")]);
  table(add(holder, "div"), place.peers, [wordColumn("peer", row => `rank ${row[0]}`), ...costs, ...lost("late")]);
  if (!holder.querySelector("table")) holder.replaceChildren("It has no callers, sizes or peers.");
}

function profile({ run, places, sizes }) {
  header({
    "ranks": count(run.ranks), "duration": microseconds(run.duration), "calls": count(run.total.calls),
    "messages": count(run.sent.messages), "sent": size(run.sent.bytes), "time in calls": share(run.total.time),
    "lost to late senders": share(run.total.late), "lost to imbalance": share(run.total.imbalance),
  });
  legend(PARTS);
  rankBars(byId("ranks"), run, longestRank(run));
  table(byId("places"), places, [
    wordColumn("call", place => place.call), nameColumn("at", place => place.at),
    numberColumn("calls", ({ cost }) => count(cost.calls)), numberColumn("bytes", ({ cost }) => cost.bytes ? size(cost.bytes) : "–"),
    numberColumn("longest", ({ cost }) => microseconds(cost.longest)),
    numberColumn("lost", ({ cost }) => timeOrDash(cost.late + cost.imbalance)),
    numberColumn("total", ({ cost }) => microseconds(cost.time)), numberColumn("of all time", ({ cost }) => share(cost.time)),
    barColumn(places.rows[0]?.cost.time, ({ cost }) => parts(cost)),
  ], { first: 12, empty: "No call was counted.", details: placeDetails });
  table(byId("sizes"), { rows: sizes }, [
    wordColumn("size", row => sizeClass(row[0])), numberColumn("bytes", ([, cost]) => size(cost.bytes)),
    numberColumn("in the sending calls", ([, cost]) => timeOrDash(cost.time)), numberColumn("messages", ([, cost]) => count(cost.messages)),
    barColumn(Math.max(...sizes.map(([, cost]) => cost.messages)), ([, cost]) => [[cost.messages, COLOURS[3]]]),
  ], { first: sizes.length, empty: "No message was counted." });
  traffic(data);
}

profile(data);
