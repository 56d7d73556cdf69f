# Kingfisher rules for token formats that its catalog misses, or reports only beside a second
# credential or a keyword. Delete a rule once test_vendor_tokens.py passes without it.
rules:
  - id: devskills.anthropic-token
    name: Anthropic API key or OAuth token
    pattern: '\b(sk-ant-[a-z]{3,5}[0-9]{2}-[\w-]{32,})'
  - id: devskills.aws-access-key
    name: AWS access key id without its secret key
    pattern: '\b(AKIA[A-Z2-7]{16})\b'
  - id: devskills.azure-storage-account-key
    name: Azure storage key in a connection string
    pattern: '\bAccountKey=([A-Za-z0-9+/]{86}==)'
  - id: devskills.discord-webhook-url
    name: Discord webhook URL
    pattern: '\bdiscord(?:app)?\.com/api/webhooks/[0-9]{17,20}/([\w-]{60,80})'
  - id: devskills.google-oauth-client-secret
    name: Google OAuth client secret
    pattern: '\b(GOCSPX-[\w-]{28})'
  - id: devskills.huggingface-token
    name: Hugging Face token with digits
    pattern: '\b(hf_[A-Za-z0-9]{34})\b'
  - id: devskills.openai-api-key
    name: OpenAI key of any length
    pattern: '\b(sk-(?:(?:proj|svcacct|admin)-[\w-]{32,}|[A-Za-z0-9]{48}\b))'
  - id: devskills.stripe-test-key
    name: Stripe test mode key
    pattern: '\b([sr]k_test_[A-Za-z0-9]{24,})'
  - id: devskills.stripe-webhook-secret
    name: Stripe webhook signing secret
    pattern: '\b(whsec_[A-Za-z0-9]{32,})'
  - id: devskills.telegram-bot-token
    name: Telegram bot token without the word Telegram before it
    pattern: '(?:\b|bot)([0-9]{8,10}:AA[\w-]{33})'
  - id: devskills.discord-bot-token
    name: Discord bot token
    pattern: '\b([MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,38})\b'
  - id: devskills.mailchimp-api-key
    name: Mailchimp key without the word Mailchimp before it
    pattern: '\b([0-9a-f]{32}-us[0-9]{1,2})\b'
  - id: devskills.tailscale-key
    name: Tailscale key of any type
    pattern: '\b(tskey-[a-z]{3,8}-[A-Za-z0-9]{8,20}-[A-Za-z0-9]{20,})'
  - id: devskills.twilio-auth-token
    name: Twilio auth token after its account id
    pattern: '\bAC[0-9a-f]{32}\b[\s\S]{1,80}?\b([0-9a-f]{32})\b'
  - id: devskills.hubspot-access-token
    name: HubSpot private app token
    pattern: '\b(pat-[a-z]{2}[0-9]-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b'
  - id: devskills.nuget-api-key
    name: NuGet API key
    pattern: '\b(oy2[a-z0-9]{43})\b'
  - id: devskills.mailgun-api-key
    name: Mailgun key without the word Mailgun before it
    pattern: '(?:^|[^\w-])(key-[0-9a-f]{32})\b'
  - id: devskills.vault-root-token
    name: Vault root token, which is shorter than a service token
    pattern: '\b(hvs\.[A-Za-z0-9]{24})\b'
  - id: devskills.twilio-auth-token.2
    name: Twilio auth token under its own name
    pattern: '(?i:twilio_?(?:auth_?)?token)\W{1,6}([0-9a-f]{32})\b'
  - id: devskills.aws-secret-key
    name: AWS secret key without its access key id
    pattern: '(?i:aws[\s\S]{0,120}?secret_?(?:access_?)?key)\W{1,6}([A-Za-z0-9+/]{40})(?:[^\w+/=]|$)'
  - id: devskills.new-relic-license-key
    name: New Relic license key
    pattern: '\b([0-9a-z]{32}[0-9A-Fa-f]{4}NRAL)\b'
