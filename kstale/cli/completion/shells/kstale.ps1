# PowerShell completion for kstale. Load it with:
#   kstale completion powershell | Out-String | Invoke-Expression
Register-ArgumentCompleter -Native -CommandName kstale -ScriptBlock {
    param($current, $command, $cursor)
    $words = @($command.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { $_.Extent.Text })
    # Windows PowerShell drops an empty argument, so the unfinished word travels with a prefix.
    kstale __complete @words "--partial=$current" 2>$null |
        Where-Object { $_ -notlike ':*' } | ForEach-Object {
            $text, $description = $_ -split "`t", 2
            if (-not $description) { $description = $text }
            [System.Management.Automation.CompletionResult]::new($text, $text, 'ParameterValue', $description)
        }
}
