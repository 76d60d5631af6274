# rollcall plan run search from=2.18.0 version=2.19.1
plans:
  - name: search
    description: Upgrade OpenSearch one data node at a time, then Dashboards
    params:
      from: {pattern: '\d+\.\d+\.\d+'}
      version: {pattern: '\d+\.\d+\.\d+'}
      dashboards: {pattern: '[1-9]', default: "3"}
    steps:
      - targets: [data-0, data-1, data-2, dashboards]
        check: {from: "${from}", to: "${version}"}

      - targets: [data-0, data-1, data-2]
        image: opensearchproject/opensearch:${version}
        # Counting nodes keeps the gate closed until a restarted one has joined.
        gate: &green
          url: http://search.search.svc:9200/_cluster/health
          expect: body.status == "green" && body.number_of_data_nodes >= 3
          every: 5s
        bypass_if_down: true
        at_once_if_down: true
        timeout: 30m

      - targets: [dashboards]
        image: opensearchproject/opensearch-dashboards:${version}
        gate: *green
      - targets: [dashboards]
        scale: ${dashboards}
        gate: *green

      # Label a node search/surplus=true to have it pruned.
      - match: {cluster: prod, labels: {search/surplus: "true"}}
        remove: true
        gate: *green
        timeout: 30m

      - gate: *green
        timeout: 30m
