# One table for each topic of a namespace, and one for each kind of event on a mixed topic.
name: apps
topicsPattern: persistent://public/default/app_.*
sourceSubscriptionName: iceberg
sourceSubscriptionPosition: Earliest
cleanupSubscription: false
configs:
  catalog:
    uri: sqlite:////data/catalog.db
    warehouse: file:///data/warehouse
  rejects:
    table: apps.rejects
  maxTables: 100
  tables:
    - when: {field: kind, in: [heartbeat]}
      skip: true
    # Refunds go here, and to their usual table too.
    - name: audit.refunds
      when: {field: kind, in: [refund]}
      continue: true
    - name: events.{field.kind}
      topics: app_events
    - name: apps.{topic}
