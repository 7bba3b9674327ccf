# A template for `job-template`. fleetrules fills in the name, the command and the deadline.
apiVersion: batch/v1
kind: Job
metadata:
  namespace: fleet
spec:
  template:
    metadata:
      annotations: {karpenter.sh/do-not-disrupt: "true"}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lane
          image: example.invalid/fleet-lane:1 # yours
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            # The disk holds the clone and its builds. GKE Autopilot evicts at 1Gi unless asked.
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 8Gi}
            limits: {memory: 4Gi}
          envFrom:
            - secretRef: {name: fleetrules-lane} # GH_TOKEN, and the agent's key
          env:
            - {name: GIT_AUTHOR_NAME, value: Fleet}
            - {name: GIT_AUTHOR_EMAIL, value: fleet@example.invalid}
            - {name: GIT_COMMITTER_NAME, value: Fleet}
            - {name: GIT_COMMITTER_EMAIL, value: fleet@example.invalid}
            # git logs in with GH_TOKEN, also where the manager's origin is an ssh address.
            - {name: GIT_CONFIG_COUNT, value: "2"}
            - {name: GIT_CONFIG_KEY_0, value: credential.helper}
            - {name: GIT_CONFIG_VALUE_0, value: "!gh auth git-credential"}
            - {name: GIT_CONFIG_KEY_1, value: "url.https://github.com/.insteadOf"}
            - {name: GIT_CONFIG_VALUE_1, value: "git@github.com:"}
