# rollcall plan run jiva-orders from=2.11.0 version=2.12.2
#
# The volume is out of service from the third step to the sixth. A gate's address
# cannot be a parameter, so each volume has a plan of its own.
plans:
  - name: jiva-orders
    description: Upgrade the OpenEBS Jiva volume pvc-orders
    params:
      from: {pattern: '\d+\.\d+\.\d+'}
      version: {pattern: '\d+\.\d+\.\d+'}
    steps:
      - targets: [maya-apiserver]
        check: {label: openebs.io/version, to: "${version}"}
      - targets: [pvc-orders-rep, pvc-orders-ctrl]
        check: {label: openebs.io/version, from: "${from}", to: "${version}"}

      - targets: [pvc-orders-ctrl]
        scale: 0
        timeout: 5m

      - targets: [pvc-orders-rep]
        patch:
          metadata: &versioned
            labels: {openebs.io/version: "${version}"}
          spec:
            template:
              metadata: *versioned
              spec:
                containers:
                  - {name: pvc-orders-rep-con, image: "openebs/jiva:${version}"}

      - targets: [pvc-orders-ctrl]
        patch:
          metadata: *versioned
          spec:
            template:
              metadata: *versioned
              spec:
                containers:
                  - {name: pvc-orders-ctrl-con, image: "openebs/jiva:${version}"}
      - targets: [pvc-orders-ctrl]
        scale: restore
      - targets: [pvc-orders-ctrl]
        object: service/pvc-orders-ctrl-svc
        patch: {metadata: *versioned}

      # 3 is the volume's replication factor.
      - gate:
          url: http://pvc-orders-ctrl-svc.openebs.svc:9501/v1/replicas
          expect: body.data.filter(r, r.mode == "RW").size() == 3
          every: 5s
        timeout: 30m
