import { $ } from "./dom.js";
import { onSubmit, upload } from "./uploader.js";

const options = () => ({
  name: $("#field-name").value.trim() || undefined,
  type: $("#bare").checked ? "rbm" : undefined,
});

onSubmit(
  () => upload("/v1/models", options()),
  ({ result }) => `/models/${result.model}`,
);
