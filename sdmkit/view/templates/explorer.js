(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("map-data").textContent);
  const [height, width] = data.shape;
  const canvas = byId("map");
  const sheet = Object.assign(document.createElement("canvas"), { width, height });
  // The cell at the centre of the canvas, and the magnification.
  const whole = { x: width / 2, y: height / 2, zoom: 1 };
  let view = { ...whole };
  let codes = null;
  let latest = 0;

  const layer = () => data.layers[byId("layer").selectedIndex];
  const cellSize = () => {
    const fit = Math.min(canvas.clientWidth / width, canvas.clientHeight / height / data.stretch);
    return [fit * view.zoom, fit * view.zoom * data.stretch];
  };
  const toScreen = (x, y, [w, h] = cellSize()) => [
    canvas.clientWidth / 2 + (x - view.x) * w,
    canvas.clientHeight / 2 + (y - view.y) * h,
  ];
  const toCell = (event, [w, h] = cellSize()) => [
    view.x + (event.offsetX - canvas.clientWidth / 2) / w,
    view.y + (event.offsetY - canvas.clientHeight / 2) / h,
  ];

  async function load() {
    const turn = ++latest;
    const { images, colours } = layer();
    const image = new Image();
    image.src = images[Math.min(byId("species").selectedIndex, images.length - 1)];
    await image.decode();
    if (turn !== latest) return;
    const pen = sheet.getContext("2d", { willReadFrequently: true });
    pen.drawImage(image, 0, 0);
    const pixels = pen.getImageData(0, 0, width, height);
    const palette = colours.map((hex) => [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16)));
    codes = pixels.data.filter((_, i) => i % 4 === 0);
    codes.forEach((code, i) => {
      if (code) pixels.data.set(palette[Math.min(code, palette.length) - 1], 4 * i);
      else pixels.data[4 * i + 3] = 0;
    });
    pen.putImageData(pixels, 0, 0);
    showLegend();
    draw();
  }

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    const size = cellSize();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(sheet, ...toScreen(0, 0), width * size[0], height * size[1]);
    const cells = (byId("records").checked && data.records[byId("species").selectedIndex]) || [];
    const radius = Math.max(1, Math.min(3.5, (40 * view.zoom) / Math.sqrt(cells.length)));
    Object.assign(pen, { fillStyle: "white", lineWidth: radius / 3 });
    for (const cell of cells) {
      pen.beginPath();
      pen.arc(...toScreen((cell % width) + 0.5, Math.floor(cell / width) + 0.5, size), radius, 0, 7);
      pen.fill();
      pen.stroke();
    }
  }

  function showLegend() {
    const { classes, colours, labels, label } = layer();
    const swatch = (className, background) => {
      const box = Object.assign(document.createElement("i"), { className });
      box.style.background = background;
      return box;
    };
    const ramp = swatch("ramp", `linear-gradient(to right, ${colours})`);
    const parts = classes
      ? labels.flatMap((name, i) => [swatch("swatch", colours[i]), name])
      : [labels[0], ramp, `${labels.at(-1)} ${label}`];
    byId("legend").replaceChildren(...parts);
  }

  function zoom(factor, [x, y] = [view.x, view.y]) {
    const step = Math.min(Math.max(view.zoom * factor, 1), 64) / view.zoom;
    view = { x: x + (view.x - x) / step, y: y + (view.y - y) / step, zoom: view.zoom * step };
    draw();
  }

  function readOut([x, y]) {
    const inside = codes && x >= 0 && x < width && y >= 0 && y < height;
    const code = inside && codes[Math.floor(y) * width + Math.floor(x)];
    const [west, south, east, north] = data.bounds;
    const place = [west + (x / width) * (east - west), north - (y / height) * (north - south)];
    const [across, up] = place.map((value) => Number(value.toPrecision(7)));
    const value = code ? layer().labels[code - 1] : "no data";
    byId("readout").textContent = inside ? `${value} at x ${across}, y ${up}` : "";
  }

  let grabbed = null;
  canvas.addEventListener("pointerdown", (event) => {
    grabbed = toCell(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("lostpointercapture", () => (grabbed = null));
  canvas.addEventListener("pointermove", (event) => {
    const [x, y] = toCell(event);
    if (!grabbed) return readOut([x, y]);
    view.x += grabbed[0] - x;
    view.y += grabbed[1] - y;
    draw();
  });
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, toCell(event));
  });
  canvas.addEventListener("dblclick", (event) => zoom(2, toCell(event)));
  byId("zoom-in").addEventListener("click", () => zoom(2));
  byId("zoom-out").addEventListener("click", () => zoom(0.5));
  byId("reset").addEventListener("click", () => {
    view = { ...whole };
    draw();
  });
  byId("records").addEventListener("change", draw);
  byId("species").addEventListener("change", load);
  byId("layer").addEventListener("change", load);
  new ResizeObserver(draw).observe(canvas);
  load();
})();
