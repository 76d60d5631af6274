# rollcall plan run promote version=v1.42.0
#
# Cluster staging is Nomad, where the job has image = "shop/checkout:${NOMAD_META_version}".
# Cluster prod is Kubernetes.
plans:
  - name: promote
    description: Release checkout to staging and then, after a go-ahead, to production
    params:
      version: {pattern: 'v\d+\.\d+\.\d+(-\w+)?'}
    steps:
      - name: staging
        targets: [staging/checkout]
        patch: {Meta: {version: "${version}"}}

      - go_ahead: "${version} is good on staging, and may go to production"
        timeout: 8h

      - name: production
        targets: [prod/checkout]
        image: shop/checkout:${version}
