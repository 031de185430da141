// otel-bridge plugin for OpenCode. `otel-bridge install --agent opencode` writes this file, and `uninstall` deletes it.
//
// It tells otel-bridge when a session is at work, and what OpenCode does not store: retries and waits for permission.
// It passes on ids, times and folders, and no text. It only listens to events, so it never sees a provider's key.
// It waits for nothing and throws nothing, and it does nothing once otel-bridge is gone.
import { spawn } from "node:child_process"
import { homedir } from "node:os"
import { join } from "node:path"

const COMMAND = []

const DATA_FOLDER = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "opencode")

// The user's copy of this file and a project's may both be loaded. With the same time, their reports count as one.
const TIMES = (globalThis[Symbol.for("otel-bridge.times")] ??= new WeakMap())

function timeOf(properties) {
  if (!TIMES.has(properties)) TIMES.set(properties, Date.now())
  return TIMES.get(properties)
}

function ignore() {}

function runHook(payload) {
  const [program, ...args] = COMMAND
  const hook = spawn(program, [...args, String(process.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: process.platform !== "win32", // Ctrl-C must not reach it. On Windows this would open a console.
    windowsHide: true,
  })
  hook.on("error", ignore)
  hook.unref()
  hook.stdin.on("error", ignore)
  hook.stdin.end(JSON.stringify(payload))
}

export const OtelBridge = async ({ directory }) => {
  const parents = new Map() // by the id of a subagent's session
  const busy = new Set() // the ids of sessions
  const requests = new Map() // for permission, by their ids
  let now = 0 // the time of the event in hand

  function report(name, sessionID, fields = {}) {
    let mainID = sessionID
    while (parents.has(mainID)) mainID = parents.get(mainID)
    runHook({
      hook_event_name: name,
      session_id: mainID,
      own_session_id: sessionID,
      time_ms: now,
      cwd: directory,
      data_folder: DATA_FOLDER,
      database: process.env.OPENCODE_DB,
      ...fields,
    })
  }

  function onStatus({ sessionID, status }) {
    if (status.type === "retry") {
      report("session.retry", sessionID, { next_ms: Math.round(status.next) })
    } else if (status.type === "idle") {
      if (busy.delete(sessionID)) report("session.idle", sessionID)
    } else if (!busy.has(sessionID)) {
      busy.add(sessionID)
      report("session.busy", sessionID)
    }
  }

  function onRequest({ id, sessionID, tool }) {
    if (!tool) return
    const request = { request_id: id, message_id: tool.messageID, call_id: tool.callID, asked_ms: now }
    requests.set(id, request)
    report("permission.asked", sessionID, request)
  }

  function onReply({ requestID, sessionID, reply }) {
    const request = requests.get(requestID)
    if (requests.delete(requestID)) report("permission.replied", sessionID, { ...request, reply })
  }

  function onSession({ info }) {
    if (info.parentID) parents.set(info.id, info.parentID)
  }

  const handlers = {
    "session.created": onSession,
    "session.updated": onSession,
    "session.status": onStatus,
    "permission.asked": onRequest,
    "permission.replied": onReply,
  }

  return {
    event: async (input) => {
      try {
        const { type, properties } = input.event
        if (!handlers[type]) return
        now = timeOf(properties)
        handlers[type](properties)
      } catch {
        // A fault in tracing must not reach OpenCode. `otel-bridge import` can send the work later.
      }
    },
  }
}
