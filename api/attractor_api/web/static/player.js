// The slider that goes through the steps of a recall.

import { $ } from "./dom.js";

export class Player {
  timer = null;

  /** `onStep` is told the step to show. */
  constructor(onStep) {
    Object.assign(this, { onStep, slider: $("#step"), button: $("#play") });
    this.button.addEventListener("click", () => {
      if (this.timer) this.pause();
      else this.play(this.isAtEnd ? 0 : this.slider.valueAsNumber);
    });
    this.slider.addEventListener("input", () => {
      this.pause();
      this.go(this.slider.value);
    });
  }

  get isAtEnd() {
    return this.slider.value === this.slider.max;
  }

  start(lastStep) {
    this.slider.max = lastStep;
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) this.go(lastStep);
    else this.play(0);
  }

  go(step) {
    this.slider.value = step;
    $(".player output").value = `step ${this.slider.value} of ${this.slider.max}`;
    this.onStep(this.slider.valueAsNumber);
  }

  pause() {
    this.timer = clearInterval(this.timer);
    this.button.textContent = "Play";
  }

  play(from) {
    this.pause();
    this.go(from);
    this.button.textContent = "Pause";
    const advance = () => {
      this.go(this.slider.valueAsNumber + 1);
      if (this.isAtEnd) this.pause();
    };
    this.timer = setInterval(advance, Math.min(450, Math.max(40, 3000 / this.slider.max)));
  }
}
