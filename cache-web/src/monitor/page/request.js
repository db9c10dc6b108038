// Asks the instance that served the page.

// Gives `{ json }`, or else `{ status }`, which is 0 if no usable answer came in time.
async function request(endpoint, timeout, options) {
  // Built from the origin and path only, since `fetch` refuses a URL that holds credentials.
  const url = `${location.origin}${location.pathname}/${endpoint}`;
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeout) });
    return response.ok ? { json: await response.json() } : { status: response.status };
  } catch {
    return { status: 0 };
  }
}

const isRefusal = (status) => status === 401 || status === 403;
