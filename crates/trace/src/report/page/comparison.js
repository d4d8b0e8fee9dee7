// Two profiles side by side. Their times are microseconds.
function comparison({ names, runs, calls, places }) {
  header({});
  legend(PARTS);
  const percent = (before, after) => !before ? (after ? "new" : "–") :
    `${after < before ? "−" : "+"}${Math.abs(100 * (after - before) / before).toFixed(0)}%`;
  const figures = [
    ["ranks", count, run => run.ranks], ["duration", microseconds, run => run.duration],
    ["outside MPI", microseconds, run => Math.max(0, run.rankTime - run.total.time) / run.heard],
    ["time in calls", microseconds, run => run.total.time / run.heard],
    ["lost to late senders", microseconds, run => run.total.late / run.heard],
    ["lost to imbalance", microseconds, run => run.total.imbalance / run.heard],
    ["calls", count, run => run.total.calls], ["messages", count, run => run.sent.messages], ["sent", size, run => run.sent.bytes],
  ];
  table(byId("runs"), { rows: figures }, [
    wordColumn("", figure => figure[0]),
    ...["before", "after"].map((title, side) => numberColumn(title, ([, format, value]) => format(value(runs[side])))),
    numberColumn("change", ([, , value]) => percent(...runs.map(value))),
  ], { first: figures.length });
  runs.forEach((run, side) => {
    add(byId("ranks"), "h3", `${side ? "After" : "Before"}: ${names[side]}`);
    rankBars(add(byId("ranks"), "div"), run, Math.max(...runs.map(longestRank)));
  });

  const mean = (row, side, field = "time") => row[1][side][field] / runs[side].heard;
  const both = (title, text) => ["before", "after"].map((when, side) => numberColumn(`${title}${when}`, row => row[1][side].calls ? text(row, side) : "–"));
  const change = ["change", "number", (cell, row) => {
    const difference = mean(row, 1) - mean(row, 0);
    add(cell, "span", `${difference < 0 ? "−" : "+"}${microseconds(Math.abs(difference))}`, difference < 0 ? "better" : "worse");
  }];
  const columns = ({ rows }) => [
    ...both("calls ", (row, side) => count(Math.ceil(mean(row, side, "calls")))), ...both("", (row, side) => microseconds(mean(row, side))), change,
    barColumn(Math.max(...rows.flatMap(row => [mean(row, 0), mean(row, 1)])), ...[0, 1].map(side => row => parts(row[1][side], runs[side].heard))),
  ];
  const call = wordColumn("call", row => row[0][0]), empty = "No call was counted.";
  table(byId("calls"), calls, [call, ...columns(calls)], { empty });
  table(byId("places"), places, [call, nameColumn("at", row => row[0][1]), ...columns(places)], { first: 12, empty });
}

comparison(data);
