# All the topics of a namespace, routed to tables by name.
name: shop
topicsPattern: persistent://public/default/shop_.*
sourceSubscriptionName: iceberg
sourceSubscriptionPosition: Earliest
cleanupSubscription: false
parallelism: 2
configs:
  catalog:
    uri: sqlite:////data/catalog.db
    warehouse: file:///data/warehouse
  rejects:
    table: shop.rejects
    stopAfter: 1000
  tables:
    - topics: .*_debug
      skip: true
    - name: shop.orders
      topics: shop_orders_(eu|us)
      partitionBy: ["bucket(16, order_id)"]
      properties:
        write.parquet.bloom-filter-enabled.column.order_id: true
    - name: shop.everything_else
      format: raw
