openapi: 3.1.0
info:
  title: Berth's native API
  version: "1"
  description: >-
    What Berth has beyond E2B's API. Sandboxes and snapshots are made, paused and killed through
    E2B's. A request field that is not listed here is refused. Replies may gain fields.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://127.0.0.1:7860/berth/v1
security:
  - key: []
paths:
  /host:
    get:
      summary: The memory in use, and how many sandboxes are in each state. It is the operator's
      responses:
        "200":
          description: The host
          content: { application/json: { schema: { $ref: "#/components/schemas/Host" } } }
        default: { $ref: "#/components/responses/Error" }
  /nodes:
    get:
      summary: The cluster's nodes, or none on a single machine. It is the operator's
      responses:
        "200":
          description: The nodes
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, address, state, sandboxes, room, seenAt]
                  properties:
                    name: { type: string }
                    address: { type: string }
                    state: { enum: [ready, draining, lost] }
                    sandboxes: { type: integer, description: Paused ones too }
                    room: { type: integer, description: For how many new ones }
                    seenAt: { type: string, format: date-time }
        default: { $ref: "#/components/responses/Error" }
  /nodes/{id}/drain:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      summary: Move the named node's sandboxes to others. It takes no more until it is restarted
      responses:
        "204": { description: They have moved }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes:
    get:
      summary: List sandboxes, ended ones too, newest first
      parameters:
        - name: state
          in: query
          description: "`live` is every state but `ended`"
          schema: { enum: [live, running, parked, idle, paused, ended] }
        - name: search
          in: query
          description: >-
            Part of an id, a template or metadata's `name=value`, in either case of A to Z. One call searches
            10,000 records at most, so a page can be short or empty although more follow
          schema: { type: string }
        - { $ref: "#/components/parameters/pageSize" }
        - { $ref: "#/components/parameters/nextToken" }
      responses:
        "200":
          description: A page, without usage
          headers:
            X-Next-Token: { description: Present if more remain, schema: { type: string } }
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Sandbox" } }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      summary: A sandbox with its usage, also after it has ended
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
    patch:
      summary: Change its settings. An absent field stays, and a null one is turned off
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Settings" } } }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/history:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      summary: Its events, oldest first, also after it has ended
      parameters:
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/eventCount" }
      responses:
        "200":
          description: The events
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Event" } }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/egress:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      summary: Its egress log, oldest first, also after it has ended
      parameters:
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/eventCount" }
      responses:
        "200":
          description: The entries
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/EgressEntry" } }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/allow:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      summary: Add one entry to its `allowOut`, and leave its other network settings
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [host], properties: { host: { type: string } } }
      responses:
        "204": { description: It is allowed }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/pass-through:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      summary: The hosts whose TLS is never opened
      responses:
        "200": { $ref: "#/components/responses/Hosts" }
        default: { $ref: "#/components/responses/Error" }
    put:
      summary: Replace them
      requestBody:
        content: { application/json: { schema: { $ref: "#/components/schemas/Hosts" } } }
      responses:
        "200": { $ref: "#/components/responses/Hosts" }
        default: { $ref: "#/components/responses/Error" }
  /secrets/{id}:
    parameters:
      - { name: id, in: path, required: true, description: A name or an id, schema: { type: string } }
    get:
      summary: A secret's type and bindings
      responses:
        "200": { $ref: "#/components/responses/Secret" }
        default: { $ref: "#/components/responses/Error" }
    put:
      summary: Create a secret, or replace its value, type and bindings
      requestBody:
        content:
          application/json:
            schema:
              allOf: [{ $ref: "#/components/schemas/SecretSettings" }]
              required: [value]
              properties:
                value: { type: string }
                sessionToken: { type: string }
      responses:
        "200": { $ref: "#/components/responses/Secret" }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/snapshots:
    parameters: [{ $ref: "#/components/parameters/id" }]
    get:
      summary: The snapshots taken of it, rolling ones too, newest first
      responses:
        "200":
          description: The snapshots
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Snapshot" } }
        default: { $ref: "#/components/responses/Error" }
  /sandboxes/{id}/rollback:
    parameters: [{ $ref: "#/components/parameters/id" }]
    post:
      summary: Replace its memory and disk with a snapshot's, and leave it running
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [snapshotID]
              properties:
                snapshotID: { type: string, description: An id or a name }
                memory: { type: boolean, default: true, description: False boots from the disk }
      responses:
        "200": { $ref: "#/components/responses/Sandbox" }
        default: { $ref: "#/components/responses/Error" }
  /builds/{id}:
    parameters: [{ $ref: "#/components/parameters/buildID" }]
    delete:
      summary: Delete a template's build that has finished and has no tag
      responses:
        "204": { description: It is deleted. Its sandboxes go on }
        default: { $ref: "#/components/responses/Error" }
  /builds/{id}/cancel:
    parameters: [{ $ref: "#/components/parameters/buildID" }]
    post:
      summary: Stop a build that has not finished
      responses:
        "204": { description: It has ended }
        default: { $ref: "#/components/responses/Error" }
  /images:
    get:
      summary: The images that were loaded from archives
      responses:
        "200":
          description: All of them, by name
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Image" } }
        default: { $ref: "#/components/responses/Error" }
  /images/{id}:
    parameters:
      - name: id
        in: path
        required: true
        description: An image's name, with its slashes escaped. The tag defaults to latest
        schema: { type: string }
    put:
      summary: Load an archive from `docker save`, or an OCI one, for builds to start from
      requestBody:
        required: true
        content: { application/octet-stream: {} }
      responses:
        "201":
          description: It is stored, and replaces any other of that name
          content: { application/json: { schema: { $ref: "#/components/schemas/Image" } } }
        default: { $ref: "#/components/responses/Error" }
    delete:
      summary: Delete a loaded image. Templates that were built from it stay
      responses:
        "204": { description: It is deleted }
        default: { $ref: "#/components/responses/Error" }
  /tenants:
    get:
      summary: List tenants, newest first. It is the operator's, as are the next three
      parameters:
        - { $ref: "#/components/parameters/pageSize" }
        - { $ref: "#/components/parameters/nextToken" }
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Tenant" } }
        default: { $ref: "#/components/responses/Error" }
  /tenants/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string, pattern: "^[a-z0-9_-]{1,64}$" } }
    get:
      summary: A tenant and its quota
      responses:
        "200": { $ref: "#/components/responses/Tenant" }
        default: { $ref: "#/components/responses/Error" }
    put:
      summary: Create a tenant, or change its quota. An absent field stays, and a null one is lifted
      requestBody:
        content:
          application/json:
            schema: { type: object, properties: { quota: { $ref: "#/components/schemas/Quota" } } }
      responses:
        "200": { $ref: "#/components/responses/Tenant" }
        "201": { $ref: "#/components/responses/Tenant" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      summary: Delete a tenant that owns nothing, with its keys, history and audit log
      responses:
        "204": { description: It is deleted }
        default: { $ref: "#/components/responses/Error" }
  /keys:
    parameters: [{ $ref: "#/components/parameters/tenant" }]
    get:
      summary: The tenant's keys, expired ones too
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Key" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      summary: Make a key. It expires no later than the one that makes it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [scopes]
              properties:
                name: { type: string, maxLength: 128 }
                scopes: { $ref: "#/components/schemas/Scopes" }
                expiresInSeconds: { type: [integer, "null"], minimum: 1, maximum: 2147483647 }
      responses:
        "201":
          description: With `key`, which is never shown again
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Key" }
        default: { $ref: "#/components/responses/Error" }
  /keys/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
      - { $ref: "#/components/parameters/tenant" }
    delete:
      summary: Revoke a key
      responses:
        "204": { description: It is revoked }
        default: { $ref: "#/components/responses/Error" }
  /key:
    get:
      summary: The key that makes this call
      responses:
        "200":
          description: The key
          content: { application/json: { schema: { $ref: "#/components/schemas/Key" } } }
        default: { $ref: "#/components/responses/Error" }
  /webhooks:
    parameters: [{ $ref: "#/components/parameters/tenant" }]
    get:
      summary: The tenant's webhooks
      responses:
        "200":
          description: Oldest first
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Webhook" } }
        default: { $ref: "#/components/responses/Error" }
    post:
      summary: Add a webhook
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [url]
              properties:
                url: { type: string, maxLength: 2048 }
                events: { $ref: "#/components/schemas/EventTypes" }
      responses:
        "201":
          description: With `secret`, which is never shown again
          content: { application/json: { schema: { $ref: "#/components/schemas/Webhook" } } }
        default: { $ref: "#/components/responses/Error" }
  /webhooks/{id}:
    parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/tenant" }]
    delete:
      summary: Delete a webhook, with the events that it has not yet accepted
      responses:
        "204": { description: It is deleted }
        default: { $ref: "#/components/responses/Error" }
  /backup:
    post:
      summary: >-
        Hold one consistent state in the data folder, for `berth backup` to copy. It is the
        operator's, and replaces any earlier hold
      responses:
        "201":
          description: What is held, for up to a day
          content:
            application/json:
              schema:
                type: object
                required: [artifacts, uploads, sandboxes, lost]
                properties:
                  artifacts: { type: array, items: { type: string } }
                  uploads: { type: array, items: { type: string } }
                  sandboxes: { type: integer }
                  lost:
                    type: object
                    description: The sandboxes that could not be saved, each with the reason
                    additionalProperties: { type: string }
        default: { $ref: "#/components/responses/Error" }
    delete:
      summary: Let go of it
      responses:
        "204": { description: Nothing is held }
        default: { $ref: "#/components/responses/Error" }
  /usage:
    parameters: [{ $ref: "#/components/parameters/tenant" }]
    get:
      summary: What the tenant holds now, and what it has used in all
      responses:
        "200":
          description: The usage
          content:
            application/json:
              schema: { $ref: "#/components/schemas/TenantUsage" }
        default: { $ref: "#/components/responses/Error" }
  /audit:
    parameters: [{ $ref: "#/components/parameters/tenant" }]
    get:
      summary: The calls that changed secrets, keys or tenants, or were refused; oldest first
      parameters:
        - { $ref: "#/components/parameters/after" }
        - { $ref: "#/components/parameters/eventCount" }
      responses:
        "200":
          description: The entries
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/AuditEntry" } }
        default: { $ref: "#/components/responses/Error" }
  /routes:
    get:
      summary: Every route of the control API, E2B's too, with the scopes that each admits
      responses:
        "200":
          description: The routes
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Route" } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-API-Key }
  parameters:
    tenant:
      name: tenant
      in: query
      description: Lets the operator act for another tenant
      schema: { type: string }
    buildID: { name: id, in: path, required: true, schema: { type: string } }
    id: { name: id, in: path, required: true, schema: { type: string } }
    pageSize:
      name: limit
      in: query
      schema: { type: integer, minimum: 1, maximum: 100, default: 100 }
    nextToken: { name: nextToken, in: query, schema: { type: string } }
    after:
      name: after
      in: query
      description: The last sequence number already read
      schema: { type: integer, minimum: 0, default: 0 }
    eventCount:
      name: limit
      in: query
      description: A page also ends at 4 MiB, so read on until one is empty
      schema: { type: integer, minimum: 1, maximum: 10000, default: 1000 }
  responses:
    Tenant:
      description: The tenant
      content: { application/json: { schema: { $ref: "#/components/schemas/Tenant" } } }
    Hosts:
      description: The hosts
      content: { application/json: { schema: { $ref: "#/components/schemas/Hosts" } } }
    Secret:
      description: The secret, without its value
      content:
        application/json:
          schema:
            allOf: [{ $ref: "#/components/schemas/SecretSettings" }]
            required: [secretID, name, currentVersion, placeholder, type]
            properties:
              secretID: { type: string }
              name: { type: string }
              currentVersion: { type: integer }
              placeholder: { type: string }
              createdAt: { type: string, format: date-time }
              updatedAt: { type: string, format: date-time }
    Sandbox:
      description: The sandbox
      content: { application/json: { schema: { $ref: "#/components/schemas/Sandbox" } } }
    Error:
      description: >-
        400 for bad input, 401 for a wrong key, 404 for what does not exist, 409 for a damaged
        snapshot, 429 for a full server and 507 for a full disk
      content:
        application/json:
          schema:
            type: object
            required: [code, message]
            properties:
              code: { type: integer, description: The HTTP status }
              message: { type: string }
  schemas:
    Quota:
      type: object
      propertyNames: { enum: [sandboxes, cpuCount, memoryMB, storageMB, createsPerMinute] }
      additionalProperties: { type: [integer, "null"], minimum: 1, maximum: 2147483647 }
    Tenant:
      type: object
      required: [name, createdAt, quota]
      properties:
        name: { type: string }
        createdAt: { type: string, format: date-time }
        quota: { $ref: "#/components/schemas/Quota" }
    Scopes:
      type: array
      minItems: 1
      items: { enum: [read-only, run, build, secrets, admin] }
    Key:
      type: object
      required: [keyID, tenant, name, scopes, createdAt, expiresAt]
      properties:
        keyID: { type: string }
        tenant: { type: string }
        key: { type: string }
        name: { type: string }
        scopes: { $ref: "#/components/schemas/Scopes" }
        createdAt: { type: string, format: date-time }
        expiresAt: { type: [string, "null"], format: date-time }
    TenantUsage:
      type: object
      required: [tenant, sandboxes, cpuCount, memoryMB, storedBytes, cpuSeconds, residentGiBSeconds]
      properties:
        tenant: { $ref: "#/components/schemas/Tenant" }
        sandboxes: { type: integer, description: Those that run or are starting }
        cpuCount: { type: integer }
        memoryMB: { type: integer }
        pausedSandboxes: { type: integer }
        storedBytes: { type: integer }
        sandboxesCreated: { type: integer }
        cpuSeconds: { type: number }
        residentGiBSeconds: { type: number }
        wallClockCpuSeconds: { type: number, description: "Each sandbox's processors, times the time that it ran" }
        wallClockGiBSeconds: { type: number, description: "Its size in memory, times that time" }
    EventTypes:
      type: array
      description: All of them, if absent or empty
      items:
        enum: [sandbox.created, sandbox.paused, sandbox.parked, sandbox.resumed, sandbox.forked,
               sandbox.snapshotted, sandbox.rolled_back, sandbox.ended]
    Webhook:
      type: object
      required: [webhookID, url, events, createdAt, pending, lastError]
      properties:
        webhookID: { type: string }
        url: { type: string }
        secret: { type: string }
        events: { $ref: "#/components/schemas/EventTypes" }
        createdAt: { type: string, format: date-time }
        pending: { type: integer, description: Events that it has not yet accepted }
        lastError: { type: [string, "null"] }
    AuditEntry:
      type: object
      required: [sequence, time, action, status, tenant, keyID, keyTenant, address, detail]
      properties:
        sequence: { type: integer }
        time: { type: string, format: date-time }
        action: { type: string, description: The method and the path }
        status: { type: integer }
        tenant: { type: string, description: The one that it was about }
        keyID: { type: string }
        keyTenant: { type: string }
        address: { type: string }
        requestID: { type: string }
        detail: { type: object }
    Route:
      type: object
      required: [route, scopes]
      properties:
        route: { type: string }
        scopes: { type: array, items: { type: string }, description: Empty if its URL is signed }
    Image:
      type: object
      required: [name, sizeBytes, createdAt]
      properties:
        name: { type: string }
        sizeBytes: { type: integer }
        createdAt: { type: string, format: date-time }
    State:
      enum: [running, parked, idle, paused, ended]
    Host:
      type: object
      required: [memoryUsedBytes, memoryBudgetBytes, sandboxes]
      properties:
        memoryUsedBytes: { type: integer }
        memoryBudgetBytes: { type: integer }
        sandboxes: { type: object, additionalProperties: { type: integer } }
    Settings:
      type: object
      properties:
        timeoutSeconds:
          type: [integer, "null"]
          minimum: 1
          description: Setting it restarts the time. With null the sandbox has no end time
        idleTimeoutSeconds: { type: [integer, "null"], minimum: 1 }
        onIdle: { enum: [pause, kill] }
        restoreOnFailure:
          type: [boolean, "null"]
          description: If its host fails, it comes back from its newest snapshot
        rollingSnapshots:
          type: [object, "null"]
          required: [intervalSeconds, keep]
          properties:
            intervalSeconds: { type: integer, minimum: 1 }
            keep: { type: integer, minimum: 1, maximum: 100 }
    Sandbox:
      allOf: [{ $ref: "#/components/schemas/Settings" }]
      required: [sandboxID, templateID, state, startedAt, endAt, endReason, cpuCount, memoryMB]
      properties:
        sandboxID: { type: string }
        templateID: { type: string }
        template: { type: string, description: "Its name, or else its id" }
        node: { type: [string, "null"], description: In a cluster }
        state: { $ref: "#/components/schemas/State" }
        startedAt: { type: string, format: date-time }
        endAt:
          type: [string, "null"]
          format: date-time
          description: When it will time out, or else when it was paused or ended
        endReason: { enum: [null, killed, timeout, out of memory, engine fault, host restart, node lost] }
        cpuCount: { type: integer }
        memoryMB: { type: integer }
        metadata: { type: object, additionalProperties: { type: string } }
        usage:
          type: object
          required: [cpuSeconds, residentGiBSeconds, residentBytes, storedBytes]
          properties:
            cpuSeconds: { type: number }
            residentGiBSeconds: { type: number }
            wallClockCpuSeconds: { type: number, description: "Its processors, times the time that it ran" }
            wallClockGiBSeconds: { type: number, description: "Its size in memory, times that time" }
            residentBytes: { type: integer }
            storedBytes: { type: integer, description: "Its disk or saved state, and its snapshots" }
    Snapshot:
      type: object
      required: [snapshotID, createdAt, rolling, memory, storedBytes]
      properties:
        snapshotID: { type: string }
        createdAt: { type: string, format: date-time }
        rolling: { type: boolean }
        memory: { type: boolean }
        storedBytes: { type: integer }
    Hosts:
      type: object
      required: [hosts]
      properties:
        hosts: { type: array, items: { type: string, description: A name or *.name } }
    SecretSettings:
      type: object
      description: docs/secrets.md says which fields each type has
      properties:
        type: { enum: [text, basic, aws, oauth], default: text }
        hosts: { type: array, minItems: 1, items: { type: string } }
        methods: { type: array, minItems: 1, items: { type: string } }
        pathPrefixes: { type: array, minItems: 1, items: { type: string } }
        metadata: { type: object, additionalProperties: { type: string } }
        randomizedPlaceholder: { type: boolean }
        username: { type: string }
        accessKeyId: { type: string }
        region: { type: string }
        service: { type: string }
        tokenUrl: { type: string }
        clientId: { type: string }
        scope: { type: string }
        audience: { type: string }
        clientAuth: { enum: [basic, body], default: basic }
    EgressEntry:
      type: object
      required: [sequence, time, kind, name, address, port, verdict, rule, bytesSent, bytesReceived]
      properties:
        sequence: { type: integer }
        time: { type: string, format: date-time }
        kind: { enum: [dns, tcp, http] }
        name: { type: string }
        address: { type: string }
        port: { type: integer }
        verdict: { enum: [allowed, denied, failed] }
        rule: { type: string }
        bytesSent: { type: integer }
        bytesReceived: { type: integer }
        method: { type: string }
        path: { type: string }
        status: { type: integer }
        secrets: { type: array, items: { type: string } }
        withheld: { type: array, items: { type: string } }
        error: { type: string }
        unloggedDenials: { type: integer, description: Denials left out before this entry }
    Event:
      type: object
      description: Further fields depend on the kind. docs/lifecycle.md lists them
      required: [sequence, time, kind]
      properties:
        sequence: { type: integer }
        time: { type: string, format: date-time }
        kind:
          enum:
            [created, command, exit, file, paused, parked, resumed, snapshot, forked, rolled back, moved, restored, failed, ended]
