// The cue: a picture that pointer and keyboard can draw on, erase and mask.

import { paint } from "./pixels.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MOST_UNDOS = 50;

export class Sketch {
  tool = "draw";
  brush = 1;
  ink = 255;
  levels = [];

  /** `pointer` marks the keyboard's place. `onChange` is called when a stroke or an edit is complete. */
  constructor(canvas, pointer, onChange, onResize) {
    Object.assign(this, { canvas, pointer, onChange, onResize });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button || !event.isPrimary || !this.width) return;
      canvas.setPointerCapture(event.pointerId);
      this.remember();
      this.last = this.place(event);
      this.strokeTo(this.last);
    });
    canvas.addEventListener(
      "pointermove",
      (event) => this.last && event.isPrimary && this.strokeTo(this.place(event)),
    );
    canvas.addEventListener("lostpointercapture", () => {
      this.last = null;
      onChange();
    });
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get height() {
    return Math.ceil(this.levels.length / this.width);
  }

  reset(levels, width) {
    this.undos = [];
    this.take({ levels, width });
  }

  take({ levels, width }) {
    const isResized = width !== this.width || levels.length !== this.levels.length;
    Object.assign(this, { levels: [...levels], width });
    if (isResized) {
      this.moveKeyboardTo(width >> 1, this.height >> 1);
      this.onResize();
    }
    this.show();
  }

  /** Another picture, perhaps of another size, as a change that can be undone. */
  replace(levels, width = this.width) {
    this.remember();
    this.take({ levels, width });
    this.onChange();
  }

  /** Replaces each level by `change(level, index)`. */
  edit(change) {
    this.replace(this.levels.map(change));
  }

  undo() {
    this.take(this.undos.pop() ?? this);
    this.onChange();
  }

  remember() {
    this.undos = [...this.undos.slice(1 - MOST_UNDOS), { levels: [...this.levels], width: this.width }];
  }

  show() {
    paint(this.canvas, this.levels, this.width);
  }

  place({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [
      ((clientX - box.left) / box.width) * this.width,
      ((clientY - box.top) / box.height) * this.height,
    ];
  }

  /** A quick hand skips pixels between events, so the way from the last place is filled in. */
  strokeTo([x, y]) {
    const [fromX, fromY] = this.last;
    const count = Math.ceil(2 * Math.hypot(x - fromX, y - fromY)) || 1;
    for (let i = 1; i <= count; i++)
      this.dab(fromX + ((x - fromX) * i) / count, fromY + ((y - fromY) * i) / count);
    this.last = [x, y];
    this.show();
  }

  /** A round patch, `brush` pixels across. */
  dab(x, y) {
    const [left, top] = [x, y].map((centre) => Math.floor(centre - this.brush / 2 + 0.5));
    const middle = (this.brush - 1) / 2;
    for (let down = 0; down < this.brush; down++) {
      for (let across = 0; across < this.brush; across++) {
        const [column, index] = [left + across, (top + down) * this.width + left + across];
        const inside = column >= 0 && column < this.width && index >= 0 && index < this.levels.length;
        if (inside && Math.hypot(across - middle, down - middle) <= this.brush / 2)
          this.levels[index] = { draw: this.ink, erase: 0, mask: null }[this.tool];
      }
    }
  }

  press(event) {
    const [x, y] = this.key;
    if (event.key in MOVES) {
      this.moveKeyboardTo(x + MOVES[event.key][0], y + MOVES[event.key][1]);
    } else if (event.key === " " || event.key === "Enter") {
      this.remember();
      this.dab(x + 0.5, y + 0.5);
      this.show();
      this.onChange();
    } else {
      return;
    }
    event.preventDefault();
  }

  moveKeyboardTo(x, y) {
    const within = (value, count) => Math.min(Math.max(value, 0), count - 1);
    this.key = [within(x, this.width), within(y, this.height)];
    const [across, down] = [100 / this.width, 100 / this.height];
    const [left, top] = [this.key[0] * across, this.key[1] * down];
    Object.assign(this.pointer.style, {
      left: `${left}%`,
      top: `${top}%`,
      width: `${across}%`,
      height: `${down}%`,
    });
  }
}
