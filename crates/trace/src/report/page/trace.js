// A trace's figures and tables. A row is its names, a count, a sum and a maximum, and the largest sum comes first.
function overview({ summary }) {
  header({
    "ranks": count(data.ranks), "duration": microseconds(data.end - data.start), "calls": count(summary.calls),
    "messages": count(summary.messages), "sent": size(summary.bytes), "time in calls": share(summary.inCalls),
    "lost to late senders": share(summary.lost),
  });
  const key = index => row => row[0][index];
  const totals = ({ rows }, counted, summed, colour) => [
    numberColumn(counted, row => count(row[1])), numberColumn("longest", row => microseconds(row[3])),
    numberColumn(summed, row => microseconds(row[2])), numberColumn("of all time", row => share(row[2])),
    barColumn(rows[0]?.[2], row => [[row[2], colour]]),
  ];
  table(byId("places"), summary.places, [
    wordColumn("call", key(0)), nameColumn("at", key(1)), nameColumn("communicator", key(2)),
    ...totals(summary.places, "calls", "total", COLOURS[3]),
  ], { empty: "No call was recorded." });
  table(byId("late"), summary.late, [
    nameColumn("receive at", key(0)), nameColumn("sent from", key(1)), ...totals(summary.late, "messages", "lost", COLOURS[1]),
  ], { empty: "No receive waited for its sender." });
  table(byId("routes"), summary.routes, [wordColumn("transport", key(0)), wordColumn("protocol", key(1)), ...AMOUNTS]);
  traffic(summary);
}

overview(data);
