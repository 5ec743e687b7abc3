import { BlockList, isIPv4, isIPv6 } from "node:net";

export interface GatewayOptions {
  /** The gateway's URL. */
  gateway: string;
  /** Says that a mesh encrypts the connection, so that the URL may be plain HTTP beyond loopback. */
  behindTls?: boolean;
}

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

/** Longer than a replica waits for its controller, so that the gateway's own answer arrives first. */
export const timeoutMs = 30_000;

/** Returns a setting that must be an HTTP URL. */
export function httpUrl(setting: string, text: string): URL {
  const url = /^https?:\/\//.test(text) ? URL.parse(text) : null;
  if (!url || url.username || url.password) {
    throw new TypeError(`the ${setting} must be an http or https URL with no user name or password`);
  }
  return url;
}

/** Throws unless what is sent to a URL, and what comes back, is safe from onlookers. */
export function demandPrivate(setting: string, url: string, behindTls?: boolean): void {
  if (httpUrl(setting, url).protocol !== "https:" && behindTls !== true && !isLoopback(url)) {
    throw new TypeError(
      `the ${setting} must be https or a loopback address; or set behindTls if a mesh encrypts the connection`,
    );
  }
}

/** Reads the host as it is written. URL would turn "127.1" into a loopback address, which the other SDKs refuse. */
function isLoopback(url: string): boolean {
  const [, v6 = "", host = ""] = /^http:\/\/(?:\[([\w:.]+)\]|([\w.]+))(?::\d*)?(?:\/|$)/.exec(url) ?? [];
  return isIPv6(v6) ? loopback.check(v6, "ipv6") : isIPv4(host) ? loopback.check(host) : /^localhost$/i.test(host);
}

/** Returns a gateway's URL as its tokens spell their issuer. */
export function gatewayUrl({ gateway, behindTls }: GatewayOptions): string {
  demandPrivate("gateway", gateway, behindTls);
  return gateway.replace(/\/+$/, "");
}

/** Makes one of the SDK's own requests. A redirect is an error, so that no token follows it. */
export function request(url: string | URL | Request, init?: RequestInit): Promise<Response> {
  return fetch(url, { ...init, redirect: "error" });
}

/** Reports whether url lies under the gateway's. */
export function isAtGateway(url: string, gateway: string): boolean {
  const { origin, pathname } = new URL(url);
  // A proxy may resolve a dot segment that an encoded slash has hidden from URL.
  const climbs = /(\/|%2f)(\.|%2e){2}(\/|%2f|$)/i.test(pathname);
  return !climbs && `${origin}${pathname}/`.startsWith(new URL(`${gateway}/`).href);
}
