# For berth serve --error-categories. The first rule that matches names the failure.
defaultCategory: uncategorized
categories:
  - name: oom
    rules:
      - onConditions: [OOMKilled]
        hint: ask for more memory
  - name: network
    rules:
      - onTerminationMessage: {pattern: "(?i)connection (refused|reset)"}
        subcategory: connection
  - name: user_error
    rules:
      - onExitCodes: {operator: In, values: [1, 2, 126, 127]}
