// Calls to the server. The token lasts as long as the tab, and goes in a header, so no other site can use it.

export const token = {
  get: () => sessionStorage.getItem("edgekit-token"),
  set: (value) => sessionStorage.setItem("edgekit-token", value),
  forget: () => sessionStorage.removeItem("edgekit-token"),
};

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function queryString(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0));
}

export async function call(path, parameters = {}, body = undefined) {
  const options = { method: body ? "POST" : "GET", body, headers: { Authorization: `Bearer ${token.get()}` } };
  const response = await fetch(`v1/${path}?${queryString(parameters)}`, options).catch(() => {
    throw new Refusal("The server does not answer.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Refusal(detail ?? `The server answered ${response.status}.`, response.status);
  }
  return response;
}

export const get = async (...request) => (await call(...request)).json();
