// Requests to the server.

const token = new URLSearchParams(location.search).get("token");

export class RequestError extends Error {
  /** `status` is 0 if the server did not answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const address = (path, parameters = {}) => `${path}?${new URLSearchParams({ ...parameters, token })}`;

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new RequestError("The server does not answer. Start msf review again, and this page will go on.", 0);
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new RequestError(error, response.status);
}

export async function get(name, parameters) {
  return (await request(address(`api/${name}`, parameters))).json();
}

export async function post(name, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(address(`api/${name}`), options)).json();
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
