// Published servers, as the entries of a list. Listing their tools needs no account and no network.
import { join } from "node:path";

const published = (name: string, env: Record<string, string> = {}) => ({
  command: process.execPath,
  args: [join(import.meta.dirname, `../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`)],
  env,
});

export const REAL_SERVERS = {
  files: published("filesystem"),
  memory: published("memory"),
  everything: published("everything"),
  github: published("github"),
  gitlab: published("gitlab", { GITLAB_PERSONAL_ACCESS_TOKEN: "unused" }),
  slack: published("slack", { SLACK_BOT_TOKEN: "unused", SLACK_TEAM_ID: "unused" }),
  maps: published("google-maps", { GOOGLE_MAPS_API_KEY: "unused" }),
};
