// Requests to the service. A refusal is thrown as an Error, with the problem's `status` and `errors`.

export const NO_ANSWER = "The service is not answering. Check that it is running.";

/** The address of a path such as "/v1/jobs", under whatever prefix a proxy serves these scripts. */
export const address = (path) => new URL(`..${path}`, import.meta.url).href;

export function refusal(status, text) {
  let problem = { detail: `The service answered ${status}.` };
  try {
    problem = JSON.parse(text);
  } catch {
    // A proxy answered.
  }
  const signedOut = status === 401 && !location.href.startsWith(address("/sign-in"));
  const message = signedOut ? "You are signed out. Sign in, and then try again." : problem.detail;
  return Object.assign(new Error(message), { status, errors: problem.errors ?? [] });
}

export async function request(method, path, { json, wait, key, ...options } = {}) {
  const headers = {};
  if (json !== undefined) headers["Content-Type"] = "application/json";
  if (wait) headers.Prefer = `wait=${wait}`;
  if (key) headers["Idempotency-Key"] = key;
  const body = JSON.stringify(json);
  const response = await fetch(address(path), { method, headers, body, ...options }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

export const read = async (...given) => (await request(...given)).json();

/** Deletes a job that only served the page. If that fails, the job merely stays in the list. */
export const discard = ({ id }) => request("DELETE", `/v1/jobs/${id}`).catch(() => {});

/** The job once it has ended, telling `onWait` of it meanwhile. A failure is thrown, as a refusal is. */
export async function finished(job, onWait) {
  while (!job.done) {
    onWait(job);
    job = await read("GET", `/v1/jobs/${job.id}`, { wait: 1 });
  }
  if (job.result) return job;
  throw Object.assign(new Error(job.error?.detail ?? "The job was cancelled."), {
    errors: job.error?.errors,
  });
}

export const run = async (spec, onWait = () => {}) =>
  finished(await read("POST", "/v1/jobs", { json: spec, wait: 1 }), onWait);
