/** Longer than a replica waits for its controller, so that the gateway's own answer arrives first. */
const timeoutMs = 15_000;

/** Returns a setting that must be an HTTP URL. */
export function httpUrl(setting: string, url: string): URL {
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new TypeError(`the ${setting} must be an http or https URL, not ${JSON.stringify(url)}`);
  }
  return new URL(url);
}

/** Returns a gateway's URL as its tokens spell their issuer. */
export function gatewayUrl(url: string): string {
  httpUrl("gateway", url);
  return url.replace(/\/$/, "");
}

/** Makes one of the SDK's own requests. A redirect is an error, so that no token follows it. */
export function request(url: string | URL | Request, init?: RequestInit): Promise<Response> {
  return fetch(url, { ...init, redirect: "error", signal: AbortSignal.timeout(timeoutMs) });
}

/** Reports whether url lies under the gateway's. */
export function isAtGateway(url: string, gateway: string): boolean {
  const { origin, pathname } = new URL(url);
  // A proxy may resolve a dot segment that an encoded slash has hidden from URL.
  const climbs = /(\/|%2f)(\.|%2e){2}(\/|%2f|$)/i.test(pathname);
  return !climbs && `${origin}${pathname}/`.startsWith(new URL(`${gateway}/`).href);
}
