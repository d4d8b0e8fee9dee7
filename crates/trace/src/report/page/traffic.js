// Who sent how much to whom. A row is its key, a count and a sum.
const AMOUNTS = [numberColumn("messages", row => count(row[1])), numberColumn("bytes", row => size(row[2]))];

function traffic({ block, traffic }) {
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
  const ends = ["from", "to"].map((title, end) => wordColumn(title, row => name(row[0][end])));
  table(byId("pairs"), { of: traffic.of, rows: traffic.rows.slice(0, PAIRS) }, [...ends, ...AMOUNTS]);
  byId("measure").onchange = draw;
  addEventListener("resize", draw);
  draw();
}
