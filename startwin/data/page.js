// Draws the page's figures. A legend's entry hides every trace that lists its label, in every plot and slot.
const OPTIONS = { displayModeBar: false, responsive: true };
const AXIS = { automargin: true, showline: true, linecolor: "#B9BEC6", ticks: "outside", tickcolor: "#B9BEC6", gridcolor: "#EEEEEE", zeroline: false };

function make(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function layoutOf(plot, hidden) {
  const { height, xaxis, yaxis, shapes, ...rest } = plot.layout;
  const fixed = { fixedrange: !matchMedia("(pointer: fine)").matches }; // A finger scrolls the page.
  const axis = (own) => ({ ...AXIS, ...fixed, ...structuredClone(own), title: { ...own.title, standoff: 6 } });
  return {
    ...rest,
    xaxis: axis(xaxis),
    yaxis: axis(yaxis),
    shapes: (shapes || []).filter((shape) => !hidden.has(shape.name)),
    margin: { l: 10, r: 16, t: 12, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1B2430" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", font: { color: "#1B2430" } },
    showlegend: false,
    uirevision: "keep",
  };
}

function mount(id, figure) {
  const root = document.getElementById(id), hidden = new Set();
  const legend = make("div", root, { className: "legend" }), grid = make("div", root, { className: "plots" });
  const panes = figure.plots.map((plot) => {
    const pane = make("div", grid, { className: plot.layout.meta?.map ? "plot map" : "plot" });
    if (plot.layout.height) pane.style.height = `${plot.layout.height}px`;
    return pane;
  });
  function draw(data) {
    figure.plots.forEach((plot, index) => {
      plot.data = data?.[index] ?? plot.data;
      const traces = plot.data.map((trace) => ({ ...trace, visible: !trace.meta.keys.some((key) => hidden.has(key)) }));
      Plotly.react(panes[index], traces, layoutOf(plot, hidden), OPTIONS);
    });
  }
  for (const [label, colour, glyph] of figure.keys) {
    const button = make("button", legend, { type: "button", title: "Hide or show" });
    make("span", button, { textContent: glyph, ariaHidden: "true" }).style.color = colour;
    button.append(label);
    button.setAttribute("aria-pressed", true);
    button.addEventListener("click", () => {
      hidden.delete(label) || hidden.add(label);
      button.setAttribute("aria-pressed", !hidden.has(label));
      draw();
    });
  }
  draw();
  return draw;
}

function replay(draw, slots) {
  const slider = document.getElementById("slot"), button = document.getElementById("play");
  const readings = document.getElementById("readings"), users = document.querySelector("#users tbody");
  let timer = null;
  function show() {
    const slot = slots[slider.value];
    draw(slot.data);
    readings.replaceChildren();
    for (const [label, value, over] of slot.readings) {
      const reading = make("div", readings);
      make("dt", reading, { textContent: over ? `${label}, ${over}` : label });
      make("dd", reading, { textContent: value });
    }
    users.replaceChildren();
    for (const [name, status, links, kind] of slot.users) {
      const row = make("tr", users, { className: kind });
      for (const textContent of [name, status, links]) make("td", row, { textContent });
    }
  }
  slider.addEventListener("input", show);
  button.addEventListener("click", () => {
    const advance = () => {
      slider.value = (slider.valueAsNumber + 1) % slots.length;
      show();
    };
    timer = timer ? clearInterval(timer) : setInterval(advance, 350);
    button.textContent = timer ? "Pause" : "Play";
  });
  show();
}
